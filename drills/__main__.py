"""Run the fault drills, each on servers of its own on loopback. Linux only."""

import argparse
import os
import random
import shutil
import sys
import tempfile
import time
import traceback
from pathlib import Path

from consdb_pipelines.cli.demo import forget_site_settings
from drills import bad_input, cassandra_faults, outages

DRILLS = {
    drill.__name__: drill
    for drill in (
        outages.kills,
        outages.restarts,
        outages.hangs,
        outages.full_disk,
        outages.lost_roots,
        outages.twin_deployments,
        cassandra_faults.nodes_down,
        cassandra_faults.crowd,
        bad_input.fuzzing,
        bad_input.limits,
    )
}

parser = argparse.ArgumentParser(prog="make drills ARGS=", description=__doc__)
parser.add_argument("--only", choices=DRILLS, nargs="+", default=DRILLS)
parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="for data, victims and moments")
options = parser.parse_args()

print(f"{os.cpu_count()} cores, seed {options.seed}", flush=True)
failed = []
for name in options.only:
    forget_site_settings()
    directory, start = Path(tempfile.mkdtemp(prefix=f"drill_{name}_")), time.monotonic()
    try:
        for finding in DRILLS[name](directory, options.seed):
            print(f"{name} ({time.monotonic() - start:.0f} s): {finding}", flush=True)
    except Exception:
        print(f"{name} FAILED; its logs are in {directory}\n{traceback.format_exc()}", flush=True)
        failed.append(name)
    else:
        shutil.rmtree(directory)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
