"""The ConsDB tables that we load and check, in whichever layout the database has them."""

from contextlib import suppress
from dataclasses import dataclass

import psycopg
from psycopg import sql

from consdb_pipelines import postgres
from consdb_pipelines.consdb.instruments import Instrument
from consdb_pipelines.errors import CannotRunError

EXPOSURE_KEY = ("day_obs", "seq_num")
DETECTOR_KEY = (*EXPOSURE_KEY, "detector")


@dataclass(frozen=True)
class TableSpec:
    name: str
    id_column: str
    natural_key: tuple[str, ...]
    parent: "TableSpec | None"
    description: str


EXPOSURE = TableSpec("exposure", "exposure_id", EXPOSURE_KEY, None, "One row per exposure, from its header.")
CCDEXPOSURE = TableSpec(
    "ccdexposure", "ccdexposure_id", DETECTOR_KEY, EXPOSURE, "One row per exposure and detector."
)
CCDEXPOSURE_CAMERA = TableSpec(
    "ccdexposure_camera", "ccdexposure_id", DETECTOR_KEY, CCDEXPOSURE, "Each detector's temperatures."
)
EXPOSURE_QUICKLOOK = TableSpec(
    "exposure_quicklook", "exposure_id", EXPOSURE_KEY, EXPOSURE, "Mount motion during each exposure."
)
VISIT1_QUICKLOOK = TableSpec(
    "visit1_quicklook", "visit_id", EXPOSURE_KEY, EXPOSURE, "Each visit's summary measurements."
)
CCDEXPOSURE_QUICKLOOK = TableSpec(
    "ccdexposure_quicklook",
    "ccdexposure_id",
    DETECTOR_KEY,
    CCDEXPOSURE,
    "Each reduced detector's pixel median.",
)
CCDVISIT1_QUICKLOOK = TableSpec(
    "ccdvisit1_quicklook",
    "ccdvisit_id",
    DETECTOR_KEY,
    CCDEXPOSURE,
    "Each detector's photometry and astrometry.",
)

HEADER_TABLES = (EXPOSURE, CCDEXPOSURE, CCDEXPOSURE_CAMERA)
QUICKLOOK_TABLES = (EXPOSURE_QUICKLOOK, VISIT1_QUICKLOOK, CCDEXPOSURE_QUICKLOOK, CCDVISIT1_QUICKLOOK)
TABLES = HEADER_TABLES + QUICKLOOK_TABLES


class Layout:
    """One instrument's tables in one database.

    Before LSSTCam's schema 1.9.0, the children of ccdexposure hold only its id. LATISS made the same
    change without a new version number, so the columns tell, not the version.
    """

    def __init__(self, connection: postgres.Connection, instrument: Instrument) -> None:
        self.instrument = instrument
        self._tables = postgres.describe_tables(connection, instrument.schema)

    def table(self, spec: TableSpec) -> postgres.Table:
        if spec.name not in self._tables:
            raise CannotRunError(
                f"the database has no table {self.instrument.schema}.{spec.name}: check DB_NAME and "
                "INSTRUMENTS, or create the schema with `consdb-pipelines consdb init`"
            )
        return self._tables[spec.name]

    def has_natural_key(self, spec: TableSpec) -> bool:
        return all(name in self.table(spec).columns for name in spec.natural_key)

    def unique_key(self, spec: TableSpec) -> tuple[str, ...]:
        return spec.natural_key if self.has_natural_key(spec) else (spec.id_column,)

    def keyed_rows(self, spec: TableSpec) -> sql.Composable:
        """Something to select the table's natural keys from, in either layout."""
        if self.has_natural_key(spec):
            return self.table(spec).identifier
        # A subquery, unlike a join, cannot be planned as a pass over the whole history.
        return sql.SQL(
            "(SELECT day_obs, seq_num, detector FROM {} AS parent"
            " WHERE (SELECT true FROM {} AS child WHERE child.{} = parent.ccdexposure_id))"
        ).format(
            self.table(CCDEXPOSURE).identifier, self.table(spec).identifier, sql.Identifier(spec.id_column)
        )


def count_rows(connection: postgres.Connection, instrument: Instrument, day_obs: int) -> dict[str, int]:
    """How many rows the night has, in each table that exists and that this role may read."""
    layout, counts = Layout(connection, instrument), {}
    for spec in TABLES:
        with suppress(CannotRunError, psycopg.errors.InsufficientPrivilege), postgres.quick_reads(connection):
            statement = sql.SQL("SELECT count(*) FROM {} AS rows WHERE day_obs = %s").format(
                layout.keyed_rows(spec)
            )
            [(counts[spec.name],)] = connection.execute(statement, [day_obs])
    return counts
