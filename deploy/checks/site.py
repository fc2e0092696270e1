"""An observatory's ConsDB and TSDB, their input files, and the roles of deploy/sql."""

import os
import subprocess
from dataclasses import replace
from datetime import datetime, time, timedelta
from pathlib import Path

from consdb_pipelines import day_obs, postgres, settings
from consdb_pipelines.consdb.instruments import LATISS, LSSTCAM
from consdb_pipelines.consdb.tables import CCDVISIT1_QUICKLOOK
from consdb_pipelines.kpf import settings as kpf_settings
from consdb_pipelines.local import postgres_server
from consdb_pipelines.local.simulated_kpf import SimulatedObservation, roots_under
from consdb_pipelines.local.simulated_night import SimulatedNight
from consdb_pipelines.settings import Secret
from consdb_pipelines_tests.support.command import run

DEPLOY = Path(__file__).parents[1]
READER, WRITER, PASSWORD = "pipelines_reader", "pipelines_writer", "for-the-checks"
FIRST_NIGHT = 20260501


def as_role(database, role):
    return replace(database, user=role, password=Secret(PASSWORD))


def logins(role):
    return {"DB_USER": role, "DB_PASS": PASSWORD, "TSDBUSER": role, "TSDBPASS": PASSWORD}


def grant(database, script, schema="public"):
    """As its header says, in a database that gives the public nothing."""
    variables = {"reader": READER, "writer": WRITER, "schema": schema}
    subprocess.run(
        [
            postgres_server.find_programs() / "psql",
            *("--no-psqlrc", "--quiet", "-1", "-h", database.host, "-p", str(database.port)),
            *("-U", database.user, *(f"--set={name}={value}" for name, value in variables.items())),
            *("-c", f"REVOKE ALL ON DATABASE {database.name} FROM public"),
            *("-f", DEPLOY / "sql" / script, database.name),
        ],
        env=os.environ | {"PGPASSWORD": database.password.revealed},
        check=True,
    )


def write_nights(directory, consdb_nights, kpf_nights):
    """Every third night of LSSTCam lacks a row. Returns ConsDB's nights."""
    nights = day_obs.span(FIRST_NIGHT, day_obs.shift(FIRST_NIGHT, consdb_nights - 1))
    for number, night in enumerate(nights):
        for instrument in (LSSTCAM, LATISS):
            simulated = SimulatedNight(directory, instrument, night, ["bias", "acq", "science", "science"])
            if instrument is LSSTCAM and number % 3 == 0:
                simulated.rows[CCDVISIT1_QUICKLOOK].remove((3, number))
            simulated.write()
    start = datetime.combine(day_obs.to_date(FIRST_NIGHT), time(6))
    for number in range(kpf_nights):
        for hour, source in enumerate(("Bias", "Star", "Star", "Etalon")):
            moment = start + timedelta(days=number, hours=hour)
            SimulatedObservation(roots_under(directory / "kpf"), moment, source).write()
    return nights


def set_up(server, name, directory):
    """Create a ConsDB and a TSDB in one database. Returns it, and its settings without a login."""
    database = postgres_server.ensure_database(server, name)
    variables = settings.consdb_environment(database) | kpf_settings.environment(database, directory / "kpf")
    for domain in ("consdb", "tsdb"):
        assert run(domain, "init", **variables).returncode == 0
        grant(database, f"{domain}.sql")
    return database, {name: value for name, value in variables.items() if name not in logins(READER)} | {
        "CONSDB_HEADER_ROOT": str(directory / "headers"),
        "CONSDB_QUICKLOOK_ROOT": str(directory / "quicklook"),
        "CONSDB_FIRST_DAY_OBS": str(FIRST_NIGHT),
        "KPF_FIRST_DATECODE": str(FIRST_NIGHT),
    }


def contents(database):
    """For each of the observatories' tables, its row count and a digest of all but the times of reading."""
    digests = {}
    with postgres.connect(database) as connection:
        for schema in ("cdb_lsstcam", "cdb_latiss", "public"):
            for name, table in postgres.describe_tables(connection, schema).items():
                [digests[schema, name]] = connection.execute(
                    "SELECT count(*), md5(string_agg(cells, '' ORDER BY cells))"
                    f' FROM {schema}."{name}" AS r, CAST(to_jsonb(r) - %s::text[] AS text) AS cells',
                    [[column for column in table.columns if column.endswith("_read_time")]],
                )
    return digests
