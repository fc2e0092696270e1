"""`consdb-pipelines up`"""

import os
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from consdb_pipelines import settings
from consdb_pipelines.consdb.instruments import selected_instruments
from consdb_pipelines.defs.instance import open_instance
from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.local import dagster_services, postgres_server
from consdb_pipelines.processes import free_port, sole_owner


def run_up(directory: Path, host: str, port: int) -> None:
    _check_settings()
    if free_port(port, host) != port:
        raise CannotRunError(f"port {port} is in use: choose another with --port")
    with suppress(KeyboardInterrupt), sole_owner(directory), ExitStack() as stack:
        storage = settings.dagster_storage_url()
        if not storage:
            server = stack.enter_context(postgres_server.running(directory / "postgres"))
            storage = dagster_services.storage_url(postgres_server.ensure_database(server, "dagster"))
        os.environ.update(dagster_services.prepare_home(directory / "dagster", storage))
        open_instance().dispose()
        address = f"[{host}]" if ":" in host else host
        announcement = f"Dagster is at http://{address}:{port}. Ctrl-C stops it."
        dagster_services.serve(directory / "dagster", host, port, lambda: print(announcement, flush=True))


def _check_settings() -> None:
    """Fail now on a mistake that would otherwise wait for the first scheduled run."""
    selected_instruments()
    settings.consdb_first_day_obs()
    if settings.consdb_is_configured():
        settings.consdb_database()
    else:
        print("DB_HOST is not set, so ConsDB's schedule is stopped.", file=sys.stderr)
    settings.ppdb_first_day_obs()
    settings.replication_waits()
    settings.prune_after_days()
    settings.retention_days()
    if not settings.replication_is_configured():
        print(
            "APDB_CONFIG or PPDB_CONFIG is not set, so replication's schedules are stopped.", file=sys.stderr
        )
    # Dagster's processes work in another directory.
    for variable in settings.PATH_VARIABLES:
        if (location := settings.text(variable)) and "://" not in location:
            os.environ[variable] = str(Path(location).expanduser().absolute())
