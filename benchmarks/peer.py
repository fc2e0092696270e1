"""Today's replication tool, lsst-dax-ppdb, in an environment of its own: it needs an older SQLAlchemy."""

import subprocess
from pathlib import Path

from consdb_pipelines.local import conda

VERSION = "30.2026.1430"
_REQUIREMENTS = [
    f"lsst-dax-ppdb=={VERSION}",
    "lsst-dax-apdb==30.2026.4100",
    "lsst-sdm-schemas==30.2026.4300",
    "cassandra-driver==3.30.1",
    "psycopg2-binary",
]


def programs() -> Path:
    def install(directory: Path) -> None:
        subprocess.run([conda.provide("python", "3.12") / "python", "-m", "venv", directory], check=True)
        subprocess.run([directory / "bin/pip", "install", "--quiet", *_REQUIREMENTS], check=True)

    return conda.cached(f"lsst-dax-ppdb-{VERSION}", install) / "bin"
