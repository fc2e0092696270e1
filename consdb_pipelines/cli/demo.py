"""`consdb-pipelines demo`"""

import os
import shlex
import sys
import webbrowser
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from consdb_pipelines import settings
from consdb_pipelines.cli import demo_consdb, demo_kpf, demo_survey
from consdb_pipelines.cli.up import our_services, save_for_shells
from consdb_pipelines.defs.build import build_definitions
from consdb_pipelines.defs.common import run_now, run_once
from consdb_pipelines.defs.consdb import nightly
from consdb_pipelines.defs.instance import fail_unfinished_runs, open_instance
from consdb_pipelines.local import dagster_services, demo_kpf_nights, postgres_server
from consdb_pipelines.local.demo_survey import running as running_survey
from consdb_pipelines.processes import LOOPBACK, free_port, remembered_port, sole_owner

_SITE_SETTINGS = (
    "PG",
    "INSTRUMENTS",
    "LSST_DB_AUTH",
    "APDB_",
    "PPDB_",
    "SSP_",
    "TSDB",
    "KPF_",
    "QUALITY_",
    "CONSDB_ACKNOWLEDGEMENTS",
)


def forget_site_settings() -> None:
    """A simulation must never reach a database or root that the shell is set up for."""
    for variable in [name for name in os.environ if name.startswith(_SITE_SETTINGS)]:
        del os.environ[variable]


def run_demo(directory: Path, port: int | None, *, on_cassandra: bool) -> None:
    forget_site_settings()
    with sole_owner(directory), ExitStack() as stack:
        server = stack.enter_context(postgres_server.running(directory / "postgres"))
        days, environment = demo_consdb.prepare(directory / "consdb", server)
        survey = stack.enter_context(running_survey(directory, server, days[-1], on_cassandra=on_cassandra))
        storage = dagster_services.storage_url(postgres_server.ensure_database(server, "dagster"))
        environment |= survey.environment | dagster_services.prepare_home(directory / "dagster", storage)
        environment |= demo_kpf_nights.prepare(directory, server)
        # Checks keep their links to the pages, so the port stays the same from one start to the next.
        api_port = remembered_port(directory / "api_port")
        environment["CONSDB_PAGES_URL"] = f"http://{LOOPBACK}:{api_port}"
        save_for_shells(directory / "env", environment)
        # Not for shells, which may go on to point at a real APDB.
        os.environ.update(environment, APDB_START_DELETION_SCHEDULES="yes")

        with open_instance() as instance:
            fail_unfinished_runs(instance)
            defs = build_definitions()
            for day in days:
                run_once(defs, instance, nightly.JOB_NAME, day)
            story = demo_survey.story(survey, partial(run_now, defs, instance))
            demo_kpf.ingest_nights(directory, partial(run_once, defs, instance))
        demo_consdb.print_findings(days)
        print(story, end="")
        demo_kpf.print_findings(directory)
        if port:
            port = free_port(port)
            os.environ["CONSDB_DAGSTER_URL"] = f"http://{LOOPBACK}:{port}"
            with suppress(KeyboardInterrupt), demo_kpf_nights.files_arriving(directory):
                dagster_services.serve(
                    directory / "dagster",
                    LOOPBACK,
                    port,
                    lambda: _welcome(directory, days, port),
                    our_services(LOOPBACK, api_port),
                )


def _welcome(directory: Path, days: list[int], port: int) -> None:
    url = f"http://{LOOPBACK}:{port}/{demo_consdb.FAILING_CHECK_PAGE}"
    print(
        f"\n{demo_consdb.exercise(directory / 'consdb', days)}\n"
        f"{demo_kpf.exercise(directory)}\n"
        "To run commands on the demo's databases, in another shell that you use for nothing else:\n"
        f"  . {shlex.quote(os.path.relpath(directory / 'env'))}\n"
        f"\nThe report pages and the API are at {settings.pages_url()}"
        f"\nDagster is at {url}\nCtrl-C stops everything.",
        flush=True,
    )
    # Without a display, the only browser on offer would take over the terminal.
    if sys.platform == "darwin" or any(map(settings.text, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
        webbrowser.open(url)
