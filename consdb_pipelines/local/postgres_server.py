"""A private PostgreSQL server on loopback, with its data in a directory of the caller's choice."""

import os
import pwd
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from psycopg import sql

from consdb_pipelines import postgres
from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.local import conda
from consdb_pipelines.processes import LOOPBACK, remembered_port, supervised, wait_until_ready
from consdb_pipelines.settings import Database, Secret
from consdb_pipelines.wording import one_line

CONDA_VERSION = "17"
SUPERUSER = "postgres"
# Debian and Red Hat keep the server's programs off PATH.
_INSTALLED_ELSEWHERE = ("usr/lib/postgresql/*/bin", "usr/pgsql-*/bin")


def find_programs(major_version: str | None = None) -> Path:
    """The machine's PostgreSQL, else conda-forge's. Existing data needs the version that wrote it."""
    on_path = [Path(found).resolve().parent for found in [shutil.which("initdb")] if found]
    elsewhere = [path for pattern in _INSTALLED_ELSEWHERE for path in sorted(Path("/").glob(pattern))[::-1]]
    for directory in on_path + elsewhere:
        try:
            # Asking as the server's user passes over programs that it could not run.
            version = subprocess.check_output([directory / "postgres", "--version"], text=True, **_user())
        except (OSError, subprocess.CalledProcessError):
            continue
        if major_version in (None, version.split()[2].partition(".")[0]):
            return directory
    return conda.provide("postgresql", major_version or CONDA_VERSION)


@contextmanager
def running(
    directory: Path, *, configuration: Mapping[str, str] | None = None, programs: Path | None = None
) -> Iterator[Database]:
    """Create the cluster if need be and serve it for the length of the block, as its superuser."""
    directory.mkdir(parents=True, exist_ok=True)
    data, log = directory / "data", directory / "server.log"
    version = (data / "PG_VERSION").read_text().strip() if data.exists() else None
    programs = programs or find_programs(version)
    if not version:
        _create_cluster(programs, directory)

    port = remembered_port(directory / "port")
    server = Database(LOOPBACK, port, SUPERUSER, Secret((directory / "password").read_text()), "postgres")
    options = {
        "listen_addresses": LOOPBACK,
        "port": port,
        "unix_socket_directories": "",
        **(configuration or {}),
    }
    arguments = [f"--{name}={value}" for name, value in options.items()]
    with (
        _reachable(data) as (path, user),
        log.open("w") as output,
        supervised(
            [programs / "postgres", "-D", path, *arguments], stdout=output, stderr=output, **user
        ) as process,
    ):
        wait_until_ready(process, lambda: _answers(server), f"PostgreSQL did not start: see {log}")
        yield server


def ensure_database(server: Database, name: str) -> Database:
    with postgres.connect(server) as connection:
        if not connection.execute("SELECT 1 FROM pg_database WHERE datname = %s", [name]).fetchone():
            connection.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))
    return replace(server, name=name)


def _create_cluster(programs: Path, directory: Path) -> None:
    """`data` appears only when it is whole, so an interrupted first start is simply made again."""
    password = secrets.token_hex(16)
    (directory / "password").touch(mode=0o600)
    (directory / "password").write_text(password)
    with tempfile.TemporaryDirectory(dir=directory) as scratch, tempfile.NamedTemporaryFile("w") as copy:
        unfinished = Path(scratch, "data")
        unfinished.mkdir(mode=0o700)
        print(password, file=copy, flush=True)
        if user := _user():
            for owned in (unfinished, copy.name):
                os.chown(owned, user["user"], user["group"])
        with _reachable(unfinished) as (path, user), _reachable(Path(copy.name)) as (password_path, other):
            user["pass_fds"] += other["pass_fds"]
            options = ["--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", f"--pwfile={password_path}"]
            result = subprocess.run(
                [programs / "initdb", "-D", path, "-U", SUPERUSER, *options],
                capture_output=True,
                text=True,
                **user,
            )
        if result.returncode:
            raise CannotRunError(
                f"cannot create a PostgreSQL cluster in {directory}: {one_line(result.stderr)}"
            )
        unfinished.rename(directory / "data")


def _user() -> dict[str, Any]:
    """Options for `subprocess`: PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": [], "cwd": "/"}


@contextmanager
def _reachable(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """A name by which the server's user reaches the path, and the `subprocess` options that it needs.

    An inherited descriptor gets `nobody` past parents that only root may enter, such as root's home.
    """
    user = _user()
    if not user or not Path("/proc/self/fd").exists():
        yield str(path.absolute()), {**user, "pass_fds": []}
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}", {**user, "pass_fds": [descriptor]}
    finally:
        os.close(descriptor)


def _answers(server: Database) -> bool:
    try:
        postgres.connect(server).close()
    except CannotRunError:
        return False
    return True
