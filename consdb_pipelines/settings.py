"""Typed settings, read from the environment when they are needed. A blank variable counts as unset.

These are plain dataclasses because importing pydantic-settings takes as long as all the rest of
`consdb check` takes to start.
"""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

from consdb_pipelines import day_obs
from consdb_pipelines.errors import CannotRunError, UsageError

# LATISS, the older instrument, went on sky in January 2020.
DEFAULT_FIRST_DAY_OBS = 20200101
# LSSTCam went on sky in April 2025.
DEFAULT_FIRST_PPDB_DAY_OBS = 20250401
PATH_VARIABLES = (
    "CONSDB_HEADER_ROOT",
    "CONSDB_QUICKLOOK_ROOT",
    "APDB_CONFIG",
    "PPDB_CONFIG",
    "LSST_DB_AUTH",
    "SSP_EXPORT_ROOT",
    "SSP_DROP_ROOT",
    "CONSDB_ACKNOWLEDGEMENTS",
    "QUALITY_SUITE_ROOT",
)
DEFAULT_PRUNE_AFTER_DAYS = 3
# Alert production reads 360 days back.
DEFAULT_RETENTION_DAYS = 366
SSP_DEFAULT_DAYS, SSP_MAX_DAYS = 14, 28


@dataclass(frozen=True)
class Secret:
    """Text that no repr, log line or traceback shows."""

    revealed: str = field(repr=False)


@dataclass(frozen=True)
class Database:
    host: str
    port: int | None
    user: str
    password: Secret | None
    name: str
    options: Mapping[str, str] = field(default_factory=dict, repr=False)  # further libpq parameters


@dataclass(frozen=True)
class DatabaseVariables:
    """The names of the variables that give one database."""

    host: str
    port: str
    user: str
    password: str
    name: str
    defaults: Mapping[str, str] = field(default_factory=dict)

    def read(self, title: str) -> Database:
        given = {
            variable: text(variable) or self.defaults.get(variable, "")
            for variable in (self.host, self.user, self.name, self.port)
        }
        host, user, name, port = given.values()
        if missing := [variable for variable, value in given.items() if not value and variable != self.port]:
            raise CannotRunError(f"{title} is not configured: set {', '.join(missing)}")
        # Errors repeat these, and a URL may hold a password.
        if pasted := [variable for variable, value in given.items() if "://" in value]:
            raise CannotRunError(f"{pasted[0]} must not be a URL: give each part its own variable")
        if port and not (port.isdecimal() and 0 < int(port) < 65536):
            raise CannotRunError(f"{self.port} must be a number from 1 to 65535, not {port!r}")
        password = os.environ.get(self.password)
        return Database(host, int(port) if port else None, user, Secret(password) if password else None, name)

    def naming(self, database: Database) -> dict[str, str]:
        """The values that `read` reads back as this database."""
        return {
            self.host: database.host,
            self.port: str(database.port or ""),
            self.user: database.user,
            self.password: database.password.revealed if database.password else "",
            self.name: database.name,
        }


_CONSDB = DatabaseVariables("DB_HOST", "DB_PORT", "DB_USER", "DB_PASS", "DB_NAME")


@dataclass(frozen=True)
class Waits:
    """How old a chunk's last write must be, in seconds, before it is copied."""

    before_a_later_chunk: float = 300
    otherwise: float = 900


@dataclass(frozen=True)
class ConsDbRoots:
    """Where the input files are. Without a root, those tables are only observed."""

    headers: str | None = None
    quicklook: str | None = None

    def __bool__(self) -> bool:
        return bool(self.headers or self.quicklook)


def text(variable: str) -> str | None:
    return os.environ.get(variable, "").strip() or None


def day(variable: str) -> int | None:
    value = text(variable)
    try:
        return day_obs.parse(value) if value else None
    except UsageError as error:
        raise UsageError(f"{variable}: {error}") from None


def duration(variable: str, default: float) -> float:
    value = text(variable)
    try:
        number = default if value is None else float(value)
    except ValueError:
        number = math.nan
    if not 0 <= number < 1e6:
        raise UsageError(f"{variable} must be a number from 0 up to a million, not {value!r}")
    return number


def consdb_is_configured() -> bool:
    return text("DB_HOST") is not None


def consdb_database() -> Database:
    return _CONSDB.read("ConsDB")


def consdb_environment(database: Database) -> dict[str, str]:
    return _CONSDB.naming(database)


def consdb_roots() -> ConsDbRoots:
    return ConsDbRoots(text("CONSDB_HEADER_ROOT"), text("CONSDB_QUICKLOOK_ROOT"))


def consdb_first_day_obs() -> int:
    return day("CONSDB_FIRST_DAY_OBS") or DEFAULT_FIRST_DAY_OBS


def replication_is_configured() -> bool:
    return bool(text("APDB_CONFIG") and text("PPDB_CONFIG"))


def replication_waits() -> Waits:
    return Waits(
        duration("PPDB_MIN_WAIT_SECONDS", Waits.before_a_later_chunk),
        duration("PPDB_MAX_WAIT_SECONDS", Waits.otherwise),
    )


def prune_after_days() -> float:
    return duration("APDB_PRUNE_AFTER_DAYS", DEFAULT_PRUNE_AFTER_DAYS)


def retention_days() -> float:
    return duration("APDB_RETENTION_DAYS", DEFAULT_RETENTION_DAYS)


def ssp_export_root() -> str | None:
    return text("SSP_EXPORT_ROOT")


def ssp_drop_root() -> str | None:
    return text("SSP_DROP_ROOT")


def deletion_is_scheduled() -> bool:
    """Whether the schedules that delete from the APDB start by themselves."""
    return text("APDB_START_DELETION_SCHEDULES") == "yes"


def ppdb_first_day_obs() -> int:
    return day("PPDB_FIRST_DAY_OBS") or DEFAULT_FIRST_PPDB_DAY_OBS


def dagster_storage_url() -> Secret | None:
    url = text("DAGSTER_POSTGRES_URL")
    return Secret(url) if url else None


def dagster_storage(secret: Secret) -> Database:
    try:
        url = urlsplit(secret.revealed)
        # With an @ out of place, part of the password would be taken for a name, and errors repeat names.
        if not (url.scheme.startswith("postgres") and url.path) or "@" in url.path + url.query + url.fragment:
            raise ValueError
        password = Secret(unquote(url.password)) if url.password else None
        name, options = unquote(url.path.removeprefix("/")), dict(parse_qsl(url.query))
        return Database(url.hostname or "", url.port, unquote(url.username or ""), password, name, options)
    except ValueError:
        form = "postgresql://user:password@host:5432/database"
        raise CannotRunError(f"DAGSTER_POSTGRES_URL must be like {form}, percent-encoded") from None


def consdb_acknowledgements() -> str | None:
    return text("CONSDB_ACKNOWLEDGEMENTS")


def query_timeout_seconds() -> float:
    """For each statement of `serve`."""
    if (seconds := duration("CONSDB_QUERY_TIMEOUT_SECONDS", 10)) < 0.001:
        raise UsageError("CONSDB_QUERY_TIMEOUT_SECONDS must be at least 0.001")
    return seconds


def pages_url() -> str | None:
    """Where a browser finds `serve`."""
    return _link("CONSDB_PAGES_URL")


def dagster_url() -> str | None:
    """Where a browser finds Dagster's UI."""
    return _link("CONSDB_DAGSTER_URL")


def _link(variable: str) -> str | None:
    """Pages and run metadata repeat it, so it may hold no login."""
    url = text(variable)
    if url and not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./%~-]*)?", url):
        raise UsageError(f"{variable} must be like http://host:port/path, without a login or a query")
    return url and url.rstrip("/")


def runbook_url() -> str | None:
    return _link("CONSDB_RUNBOOK_URL")


def quality_suite_root() -> str | None:
    return text("QUALITY_SUITE_ROOT")


def quality_ppdb_max_rows() -> int:
    """For each table. The default takes a few seconds."""
    value = text("QUALITY_PPDB_MAX_ROWS") or "100000"
    if not (value.isdecimal() and 0 < int(value) <= 10**9):
        raise UsageError(f"QUALITY_PPDB_MAX_ROWS must be a whole number from 1 to a billion, not {value!r}")
    return int(value)


def kpf_known_dead_sensors() -> list[str]:
    return (text("KPF_KNOWN_DEAD_SENSORS") or "").replace(";", " ").replace(",", " ").split()
