"""`consdb-pipelines up`"""

import os
import shlex
import sys
import sysconfig
from contextlib import ExitStack, suppress
from pathlib import Path

from consdb_pipelines import postgres, settings
from consdb_pipelines.consdb.instruments import selected_instruments
from consdb_pipelines.defs.instance import open_instance
from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.kpf import settings as kpf_settings
from consdb_pipelines.kpf.schema import require_bookkeeping
from consdb_pipelines.local import dagster_services, postgres_server
from consdb_pipelines.processes import free_port, http_url, sole_owner


def run_up(directory: Path, host: str, port: int, api_port: int) -> None:
    _check_settings()
    _check_tsdb()
    for option, wanted in (("--port", port), ("--api-port", api_port)):
        if free_port(wanted, host) != wanted or port == api_port:
            raise CannotRunError(f"port {wanted} is in use: choose another with {option}")
    dagster_url, pages_url = (http_url(host, number) for number in (port, api_port))
    # Only somebody who gives these knows the names under which browsers reach a wildcard address.
    if host not in ("0.0.0.0", "::"):
        os.environ.update(
            CONSDB_DAGSTER_URL=settings.dagster_url() or dagster_url,
            CONSDB_PAGES_URL=settings.pages_url() or pages_url,
        )
    with suppress(KeyboardInterrupt), sole_owner(directory), ExitStack() as stack:
        storage = settings.dagster_storage_url()
        if not storage:
            server = stack.enter_context(postgres_server.running(directory / "postgres"))
            storage = dagster_services.storage_url(postgres_server.ensure_database(server, "dagster"))
            save_for_shells(directory / "env", {"DAGSTER_POSTGRES_URL": storage.revealed})
            sourcing = f". {shlex.quote(str(directory / 'env'))}"
            print(f"For `status` to see Dagster from another shell: {sourcing}", file=sys.stderr)
        os.environ.update(dagster_services.prepare_home(directory / "dagster", storage))
        open_instance().dispose()
        announcement = (
            f"Dagster is at {dagster_url}, and the API and pages at {pages_url}. Ctrl-C stops them."
        )
        dagster_services.serve(
            directory / "dagster",
            host,
            port,
            lambda: print(announcement, flush=True),
            our_services(host, api_port),
        )


def save_for_shells(path: Path, environment: dict[str, str]) -> None:
    """Sourcing the file also puts our command on PATH."""
    exports = [f"export {name}={shlex.quote(value)}\n" for name, value in environment.items()]
    path.touch(mode=0o600)
    path.write_text("".join(exports) + f'export PATH={shlex.quote(sysconfig.get_path("scripts"))}:"$PATH"\n')


def our_services(host: str, api_port: int) -> dict[str, list[str]]:
    """What runs beside Dagster, in `up` and in the demo."""
    services = {"the API": ["consdb-pipelines", "serve", "--host", host, "--port", str(api_port)]}
    if kpf_settings.is_configured():
        services["the KPF watcher"] = ["consdb-pipelines", "tsdb", "watch"]
    return services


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
    settings.pages_url()
    settings.runbook_url()
    if not settings.replication_is_configured():
        print(
            "APDB_CONFIG or PPDB_CONFIG is not set, so replication's schedules are stopped.", file=sys.stderr
        )
    # Dagster's processes work in another directory.
    for variable in settings.PATH_VARIABLES:
        if (location := settings.text(variable)) and "://" not in location:
            os.environ[variable] = str(Path(location).expanduser().absolute())


def _check_tsdb() -> None:
    kpf_settings.first_datecode()
    if not kpf_settings.is_configured():
        print("TSDBUSER is not set, so the KPF watcher, sensors and schedule are stopped.", file=sys.stderr)
        return
    kpf_settings.poll_seconds()
    os.environ.update(kpf_settings.absolute_paths())
    database = kpf_settings.database()
    try:
        connection = postgres.connect(database)
    except CannotRunError as error:
        # Its outage must not keep the other domains from starting.
        print(f"The KPF watcher will wait: {error}.", file=sys.stderr)
        return
    with connection:
        require_bookkeeping(connection)
