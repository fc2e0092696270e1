"""Dagster's web server and daemon, and our own services, as children of this process."""

import shutil
import sys
import sysconfig
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from importlib.resources import files
from pathlib import Path
from urllib.parse import quote

from consdb_pipelines import postgres
from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.processes import accepts_connections, supervised, wait_until_ready
from consdb_pipelines.settings import Database, Secret, dagster_storage

_PACKAGE = Path(str(files("consdb_pipelines")))
_SCRIPTS = Path(sysconfig.get_path("scripts"))
_WEB_SERVER = "Dagster's web server"


def storage_url(database: Database) -> Secret:
    password = quote(database.password.revealed if database.password else "", safe="")
    return Secret(f"postgresql://{database.user}:{password}@{database.host}:{database.port}/{database.name}")


def prepare_home(home: Path, storage: Secret) -> dict[str, str]:
    """Lay out DAGSTER_HOME, and return the variables that every Dagster process needs."""
    address = storage.revealed.partition("://")[2]
    # Dagster's own attempt would end in retries and a traceback.
    postgres.connect(dagster_storage(storage)).close()
    home.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(_PACKAGE / "dagster.yaml", home / "dagster.yaml")
    return {"DAGSTER_HOME": str(home.absolute()), "DAGSTER_POSTGRES_URL": f"postgresql+psycopg2://{address}"}


def serve(
    home: Path, host: str, port: int, on_ready: Callable[[], None], further: Mapping[str, Sequence[str]]
) -> None:
    """Serve until interrupted, or until any service stops.

    `further` has the command of each other service, by its name in messages. The variables of
    `prepare_home` must be in the environment.
    """
    shared = ["--workspace", str(_PACKAGE / "workspace.yaml"), "--log-level", "warning"]
    shared += ["--code-server-log-level", "error"]
    listening = ["--host", host, "--port", str(port), "--dagster-log-level", "warning"]
    commands = {
        _WEB_SERVER: ["dagster-webserver", *shared, *listening],
        "Dagster's daemon": ["dagster-daemon", "run", *shared],
        **further,
    }
    with ExitStack() as stack:
        # Dagster reads a .env file in its working directory, which would override our settings.
        services = {
            name: stack.enter_context(
                supervised([_SCRIPTS / program, *arguments], cwd=home, stdout=sys.stderr)
            )
            for name, (program, *arguments) in commands.items()
        }
        wait_until_ready(
            services[_WEB_SERVER],
            lambda: accepts_connections(host, port),
            f"{_WEB_SERVER} did not start: its messages are above",
        )
        on_ready()
        while not (stopped := [name for name, process in services.items() if process.poll() is not None]):
            time.sleep(0.5)
        raise CannotRunError(f"{stopped[0]} stopped: its messages are above")
