"""Run the benchmarks on a private PostgreSQL with default settings. It needs about 10 GB of disk."""

import argparse
import os
import random
import tempfile
from pathlib import Path

from benchmarks import catalogues, checking, daytime, http_requests, loading, quality, replication, tsdb
from consdb_pipelines import postgres
from consdb_pipelines.local import dagster_services, postgres_server

PARTS = ["checking", "http", "loading", "replication", "catalogues", "daytime", "tsdb", "quality"]

parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
parser.add_argument("--exposures", type=int, default=1000, help="the size of the night that is loaded")
parser.add_argument("--scale", type=int, default=1, help="multiplies the catalogues, export and DIA updates")
parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="for faults and values")
options = parser.parse_args()

with tempfile.TemporaryDirectory() as scratch, postgres_server.running(Path(scratch, "postgres")) as server:
    with postgres.connect(server) as connection:
        version = connection.info.parameter_status("server_version")
    print(f"PostgreSQL {version}, {os.cpu_count()} cores, seed {options.seed}", flush=True)
    storage = dagster_services.storage_url(postgres_server.ensure_database(server, "dagster"))
    dagster = dagster_services.prepare_home(Path(scratch, "dagster"), storage)
    if "checking" in options.only:
        checking.measure(server, dagster, options.seed)
    if "http" in options.only:
        http_requests.measure(server, Path(scratch), options.seed)
    if "loading" in options.only:
        loading.measure(server, dagster, Path(scratch, "night"), options.exposures, options.seed)
    if "replication" in options.only:
        replication.measure(server, dagster, Path(scratch, "replication"), options.seed)
    if "catalogues" in options.only:
        catalogues.measure(server, dagster, Path(scratch, "catalogues"), options.scale * 10**6, options.seed)
    if "daytime" in options.only:
        daytime.measure(server, dagster, Path(scratch, "daytime"), options.scale, options.seed)
    if "tsdb" in options.only:
        tsdb.measure(server, dagster, Path(scratch), options.seed)
    if "quality" in options.only:
        quality.measure(server, dagster, Path(scratch, "quality"))
