"""The demo's APDB and PPDB, its night of alert production, and its day of Solar System Processing."""

import random
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from psycopg import sql

from consdb_pipelines import postgres
from consdb_pipelines.local import cassandra_server, postgres_server, prompt_databases
from consdb_pipelines.local.simulated_catalogues import SimulatedCatalogues, write_drop
from consdb_pipelines.local.simulated_survey import SimulatedSurvey, Visit
from consdb_pipelines.prompt_products.chunks import ids_of_night, tai_now
from consdb_pipelines.prompt_products.ppdb.database import Ppdb
from consdb_pipelines.prompt_products.ppdb.schema import create_ppdb
from consdb_pipelines.settings import Database

_DUSK_SECONDS = 12 * 3600
_VISITS, _OBJECTS, _DETECTIONS = 8, 600, 200
_ASTEROIDS, _ASTEROIDS_FOUND = 1000, 25


@dataclass(frozen=True)
class DemoSurvey:
    directory: Path
    database: Database  # holds the PPDB, and a SQL APDB
    cassandra_port: int | None
    night: int

    @property
    def environment(self) -> dict[str, str]:
        return {
            "LSST_DB_AUTH": str(self.directory / "db-auth.yaml"),
            "APDB_CONFIG": str(self.directory / "apdb.yaml"),
            "PPDB_CONFIG": str(self.directory / "ppdb.yaml"),
            "PPDB_FIRST_DAY_OBS": str(self.night),
            "PPDB_MIN_WAIT_SECONDS": "0",
            "PPDB_MAX_WAIT_SECONDS": "0",
            "SSP_EXPORT_ROOT": str(self.exports),
            "SSP_DROP_ROOT": str(self.drops),
        }

    @property
    def exports(self) -> Path:
        return self.directory / "exports"

    @property
    def drops(self) -> Path:
        return self.directory / "drops"

    def start_afresh(self) -> SimulatedSurvey:
        """The environment must be in force."""
        with postgres.connect(self.database) as connection:
            for schema in ("apdb", "ppdb"):
                connection.execute(sql.SQL("DROP SCHEMA IF EXISTS {} CASCADE").format(sql.Identifier(schema)))
            create_ppdb(connection, "ppdb")
        for root in (self.exports, self.drops):
            shutil.rmtree(root, ignore_errors=True)
            root.mkdir()
        config = self.directory / "apdb.yaml"
        if not self.cassandra_port:
            return SimulatedSurvey(prompt_databases.create_sql_apdb(config, self.database))
        span = (self._moment(0), tai_now().timestamp() + 61 * 86_400)
        return SimulatedSurvey(
            prompt_databases.create_cassandra_apdb(config, self.cassandra_port, "apdb", span, drop=True)
        )

    def observe_night(self, survey: SimulatedSurvey) -> list[Visit]:
        rng = random.Random(0)
        return [
            survey.observe(self._moment(number * 300 + 20), rng.sample(range(_OBJECTS), _DETECTIONS))
            for number in range(_VISITS)
        ]

    def write_late(self, survey: SimulatedSurvey) -> None:
        """One more visit in the night's first chunk."""
        survey.observe(self._moment(450), range(_DETECTIONS // 4))

    def find_asteroids(self, ppdb: Ppdb, unassociated: pa.Table) -> None:
        """Deliver a drop in which some of the exported sources are asteroids, and their objects go."""
        found, simulated = unassociated.slice(0, _ASTEROIDS_FOUND), SimulatedCatalogues(ppdb)
        sources = simulated.sources(found["diaSourceId"].to_pylist(), range(len(found)))
        tables = {
            "mpc_orbits": simulated.orbits(range(_ASTEROIDS)),
            "SSObject": simulated.objects(range(_ASTEROIDS)),
            "SSSource": sources,
            "reassociations": sources.select(["diaSourceId", "ssObjectId"]),
            "removed_objects": found.select(["diaObjectId"]),
            "withdrawn_forced_sources": found.select(["diaObjectId", "visit", "detector"]),
        }
        write_drop(self.drops / str(self.night), self.night, tables)

    def _moment(self, after_dusk: float) -> float:
        return ids_of_night(self.night).start + _DUSK_SECONDS + after_dusk


@contextmanager
def running(directory: Path, server: Database, night: int, *, on_cassandra: bool) -> Iterator[DemoSurvey]:
    """Each kind of APDB has files and a PPDB of its own."""
    name = "survey_cassandra" if on_cassandra else "survey_sql"
    directory, database = directory / name, postgres_server.ensure_database(server, name)
    directory.mkdir(exist_ok=True)
    with ExitStack() as stack:
        port = stack.enter_context(cassandra_server.running(directory / "node")) if on_cassandra else None
        prompt_databases.write_logins(directory / "db-auth.yaml", [server])
        prompt_databases.write_ppdb_config(directory / "ppdb.yaml", database)
        prompt_databases.follow_ports(directory / "apdb.yaml", database, port)
        yield DemoSurvey(directory, database, port, night)
