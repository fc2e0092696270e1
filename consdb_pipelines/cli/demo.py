"""`consdb-pipelines demo`"""

import os
import shlex
import sys
import webbrowser
from contextlib import suppress
from itertools import product
from pathlib import Path

from consdb_pipelines import postgres, settings
from consdb_pipelines.cli.consdb_output import print_problems, print_report
from consdb_pipelines.consdb import problems
from consdb_pipelines.consdb.checking import check_night
from consdb_pipelines.consdb.instruments import INSTRUMENTS
from consdb_pipelines.consdb.schemas import create_schema
from consdb_pipelines.defs.build import build_definitions
from consdb_pipelines.defs.consdb.nightly import run_new_nights
from consdb_pipelines.defs.instance import open_instance
from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.local import dagster_services, demo_nights, postgres_server
from consdb_pipelines.local.processes import LOOPBACK, free_port, sole_owner

_FAILING_CHECK_PAGE = (
    "assets/lsstcam/ccdvisit1_quicklook?view=checks&checkDetail=ccdvisit1_quicklook_coverage"
)


def run_demo(directory: Path, port: int | None) -> None:
    # The demo must never reach a database or root that the shell is set up for.
    for variable in [name for name in os.environ if name.startswith("PG") or name == "INSTRUMENTS"]:
        del os.environ[variable]
    with sole_owner(directory), postgres_server.running(directory / "postgres") as server:
        inputs = directory / "consdb"
        days = demo_nights.ensure_nights(inputs)
        database = postgres_server.ensure_database(server, "consdb")
        environment = settings.consdb_environment(database) | {
            "CONSDB_HEADER_ROOT": str(inputs / "headers"),
            "CONSDB_QUICKLOOK_ROOT": str(inputs / "quicklook"),
            "CONSDB_FIRST_DAY_OBS": str(days[0]),
        }
        storage = dagster_services.storage_url(postgres_server.ensure_database(server, "dagster"))
        environment |= dagster_services.prepare_home(directory / "dagster", storage)
        os.environ.update(environment)
        _save_for_shells(directory / "env", environment)

        with postgres.connect(database) as connection:
            for instrument in INSTRUMENTS.values():
                create_schema(connection, instrument)
            with open_instance() as instance:
                if not all(run_new_nights(build_definitions(), instance, days)):
                    raise CannotRunError("a Dagster run failed: its messages are above")
            _print_findings(connection, days)
        if port:
            port = free_port(port)
            with suppress(KeyboardInterrupt):
                dagster_services.serve(
                    directory / "dagster", LOOPBACK, port, lambda: _welcome(directory, days, port)
                )


def _save_for_shells(path: Path, environment: dict[str, str]) -> None:
    path.touch(mode=0o600)
    path.write_text("".join(f"export {name}={shlex.quote(value)}\n" for name, value in environment.items()))


def _print_findings(connection: postgres.Connection, days: list[int]) -> None:
    print("Simulated nights, with planted faults:\n")
    for instrument, day in product(INSTRUMENTS.values(), days):
        print_report(check_night(connection, instrument, day))
        print_problems(problems.recorded(connection, instrument, day))


def _welcome(directory: Path, days: list[int], port: int) -> None:
    url = f"http://{LOOPBACK}:{port}/{_FAILING_CHECK_PAGE}"
    late, quicklook, env = (
        shlex.quote(os.path.relpath(directory / path))
        for path in (f"consdb/{demo_nights.LATE_FOLDER}/lsstcam", "consdb/quicklook", "env")
    )
    print(
        f"\nA file of {days[1]} has not arrived. Deliver it, then materialize that night in the UI:\n"
        f"  cp -r {late} {quicklook}\n"
        f"To run commands on the demo's database from another shell:\n  . {env}\n"
        f"\nDagster is at {url}\nCtrl-C stops everything.",
        flush=True,
    )
    # Without a display, the only browser on offer would take over the terminal.
    if sys.platform == "darwin" or any(map(settings.text, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
        webbrowser.open(url)
