"""The demo's ConsDB."""

import os
import shlex
from itertools import product
from pathlib import Path

from consdb_pipelines import postgres, settings
from consdb_pipelines.cli.consdb_output import print_problems, print_report
from consdb_pipelines.consdb import problems
from consdb_pipelines.consdb.checking import check_night
from consdb_pipelines.consdb.instruments import INSTRUMENTS
from consdb_pipelines.consdb.schemas import create_schema
from consdb_pipelines.local import demo_nights, postgres_server
from consdb_pipelines.settings import Database

FAILING_CHECK_PAGE = "assets/lsstcam/ccdvisit1_quicklook?view=checks&checkDetail=ccdvisit1_quicklook_coverage"


def prepare(inputs: Path, server: Database) -> tuple[list[int], dict[str, str]]:
    """Returns the nights, and the settings."""
    days = demo_nights.ensure_nights(inputs)
    database = postgres_server.ensure_database(server, "consdb")
    with postgres.connect(database) as connection:
        for instrument in INSTRUMENTS.values():
            create_schema(connection, instrument)
    return days, settings.consdb_environment(database) | {
        "CONSDB_HEADER_ROOT": str(inputs / "headers"),
        "CONSDB_QUICKLOOK_ROOT": str(inputs / "quicklook"),
        "CONSDB_FIRST_DAY_OBS": str(days[0]),
    }


def print_findings(days: list[int]) -> None:
    print("Simulated nights, with planted faults:\n")
    with postgres.connect(settings.consdb_database()) as connection:
        for instrument, day in product(INSTRUMENTS.values(), days):
            print_report(check_night(connection, instrument, day))
            print_problems(problems.recorded(connection, instrument, day))


def exercise(inputs: Path, days: list[int]) -> str:
    late, quicklook = (
        shlex.quote(os.path.relpath(inputs / path))
        for path in (f"{demo_nights.LATE_FOLDER}/lsstcam", "quicklook")
    )
    return (
        f"A file of {days[1]} has not arrived. Deliver it, then materialize that night in the UI:\n"
        f"  cp -r {late} {quicklook}"
    )
