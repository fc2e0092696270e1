"""A recipe for tests: `recipe.py NAME FOLDER`. It stamps NAME into the DRPTAG of the folder's files.

It adds a line to `journal`, with the tag that the TSDB has. A file `NAME.NIGHT.fail` makes it fail after
its work, and `NAME.NIGHT.hang` makes it wait.
"""

import os
import re
import sys
import time
from pathlib import Path

import psycopg

name, folder = sys.argv[1], Path(sys.argv[2])
variables = {"host": "SERVER", "port": "PORT", "dbname": "NAME", "user": "USER", "password": "PASS"}
with psycopg.connect(**{key: os.environ[f"TSDB{suffix}"] for key, suffix in variables.items()}) as connection:
    select = 'SELECT max("DRPTAGL2") FROM tsdb_l2 WHERE "ObsID" LIKE %s'
    [(stored,)] = connection.execute(select, [f"KP.{folder.name}%"])
with Path("journal").open("a") as journal:
    print(name, folder.name, "saw", stored, file=journal)
while Path(f"{name}.{folder.name}.hang").exists():
    time.sleep(0.05)
for path in folder.iterdir():
    before = path.stat()
    path.write_bytes(re.sub(rb"(?<=DRPTAG  = ').{8}", name.ljust(8).encode(), path.read_bytes()))
    # With the same size and time, only a forced ingest sees the change.
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    print("rewrote", path.name)
if Path(f"{name}.{folder.name}.fail").exists():
    sys.exit("no master flat")
