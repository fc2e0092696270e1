"""Some observations of one night: read at every level, then written in one transaction."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import lru_cache

from psycopg import sql

from consdb_pipelines import postgres
from consdb_pipelines.errors import BadFileError
from consdb_pipelines.kpf import base_row, catalogue, folders, problems, schema
from consdb_pipelines.kpf.base_row import Identity
from consdb_pipelines.kpf.catalogue import BASE, KEY, TableSpec
from consdb_pipelines.kpf.extraction import Extractor, Reading
from consdb_pipelines.kpf.levels import LEVELS, Level
from consdb_pipelines.kpf.problems import Kind, Problem
from consdb_pipelines.kpf.settings import Roots
from consdb_pipelines.kpf.survey import Observation
from consdb_pipelines.staging import Merge, Stage, column_list

# A file that is wrong throughout must not flood the record.
MAX_BAD_VALUES_PER_FILE = 20

# The last extension that is read from a level. A copy that stops between two HDUs is valid FITS,
# and shows only by lacking it.
_LAST_TABLE = {Level.L0: "TELEMETRY", Level.L2: "RV"}
# Where Keck's ingester wrote the rows, only a stored number shows that the file had that extension.
_HAS_NUMBER = """base."ObsID" = t."ObsID" AND to_jsonb(t) @? '$.* ? (@.type() == "number")'"""
_HAD_TABLE = f"""coalesce(
    (SELECT with_table FROM consdb_pipelines.tsdb_files WHERE obs_id = "ObsID"),
    ARRAY[
        (SELECT 'L0' FROM public.tsdb_l0t AS t WHERE {_HAS_NUMBER}),
        (SELECT 'L2' FROM public.tsdb_l2rv AS t WHERE {_HAS_NUMBER})
    ]
)"""


@lru_cache(maxsize=8)
def _extractor(tables: tuple[TableSpec, ...], level: Level, *, for_2d_too: bool) -> Extractor:
    own = [spec for spec in tables if spec.level is level]
    return Extractor(own, [spec for spec in tables if spec.level is Level.D2] if for_2d_too else [])


class Batch:
    def __init__(
        self, connection: postgres.Connection, roots: Roots, datecode: int, *, forgetting: bool = False
    ) -> None:
        self._connection, self._datecode, self._forgetting = connection, datecode, forgetting
        self._folders = {level: root / str(datecode) for level, root in roots.items()}
        self._specs = {spec.name: spec for spec in catalogue.tables()}
        # Keck's ingester compares mtimes with this, should it be switched on again.
        self._read_at = datetime.now().strftime("%Y-%m-%d %H:%M:%S")
        self._rows: dict[tuple[str, Merge], list[list[object]]] = defaultdict(list)
        self._gone: dict[Level | None, list[str]] = defaultdict(list)
        self._files: list[tuple[object, ...]] = []
        self._problems: list[Problem] = []

    def ingest(self, observations: Sequence[Observation], tables: Mapping[str, postgres.Table]) -> None:
        obs_ids = [observation.obs_id for observation in observations]
        stored = self._stored(obs_ids)
        for observation in observations:
            self._add(observation, *stored.get(observation.obs_id, (None, [])))
        with self._connection.transaction():
            for (name, how), rows in self._rows.items():
                stage = Stage(self._connection, tables[name], self._specs[name].columns)
                stage.copy_rows(rows)
                stage.merge([KEY], how)
            self._delete_what_is_gone()
            self._record_files(obs_ids)
            problems.replace(self._connection, self._datecode, obs_ids, self._problems)

    def _stored(self, obs_ids: list[str]) -> dict[str, tuple[Identity, list[str]]]:
        statement = sql.SQL('SELECT "ObsID", {}, {} FROM {} AS base WHERE "ObsID" = ANY(%s)').format(
            sql.SQL(_HAD_TABLE), column_list(Identity._fields), schema.identifier(BASE)
        )
        with postgres.quick_reads(self._connection):
            rows = self._connection.execute(statement, [obs_ids]).fetchall()
        return {obs_id: (Identity(*identity), with_table or []) for obs_id, with_table, *identity in rows}

    def _add(self, observation: Observation, identity: Identity | None, had_table: list[str]) -> None:
        obs_id = observation.obs_id
        present = [level for level, stamp in zip(LEVELS, observation.to_record, strict=True) if stamp]
        # Rows from a 2D file outlive it, until an operator has confirmed that the observation is lost.
        if not present:
            if self._forgetting or not self._has_2d_row(obs_id):
                for gone in (None, *LEVELS):
                    self._gone[gone].append(obs_id)
                return
            if not (observation.losses or observation.unexamined):
                self._report(obs_id, Level.D2, Kind.LOST, "has rows, but its observation has no file left")
        with_table = {level for level in present if level in had_table}
        for level, stamp in zip(LEVELS, observation.on_disk, strict=True):
            if level not in present and level is not Level.D2:
                self._gone[level].append(obs_id)
            elif stamp and (reading := self._read(obs_id, level, stamp, present, with_table)):
                if level is Level.L0:
                    identity = base_row.identify(reading)
                self._keep(obs_id, level, reading)
        if Level.L0 not in present:
            identity = base_row.WITHOUT_L0
        base = base_row.base_values(obs_id, identity or base_row.WITH_UNREADABLE_L0, present, self._read_at)
        self._rows[BASE, Merge.REPLACE].append(
            [obs_id, *(base.get(keyword.name) for keyword in self._specs[BASE].keywords)]
        )
        self._files.append((obs_id, *observation.to_record, sorted(map(str, with_table))))
        self._problems += [*observation.losses, *observation.unexamined]

    def _has_2d_row(self, obs_id: str) -> bool:
        found = self._connection.execute('SELECT FROM public.tsdb_2d WHERE "ObsID" = %s', [obs_id])
        return found.rowcount > 0

    def _read(
        self, obs_id: str, level: Level, stamp: str, present: list[Level], with_table: set[Level]
    ) -> Reading | None:
        for_2d_too = level is Level.L1 and Level.D2 not in present
        extractor = _extractor(catalogue.tables(), level, for_2d_too=for_2d_too)
        try:
            if stamp == folders.UNREACHABLE:
                raise BadFileError("cannot be read: its name leads to no file that this user may open")
            reading = extractor.read(self._folders[level] / level.file_name(obs_id))
        except BadFileError as error:
            self._report(obs_id, level, Kind.BAD_FILE, str(error))
            return None
        if (table := _LAST_TABLE.get(level)) in reading.contents:
            with_table.add(level)
        elif level in with_table and not self._forgetting:
            self._report(obs_id, level, Kind.CUT_SHORT, f"seems truncated: it no longer has its {table}")
            return None
        else:
            with_table.discard(level)
        return reading

    def _keep(self, obs_id: str, level: Level, reading: Reading) -> None:
        for name, row in reading.rows.items():
            # L1 stands in for an absent 2D file, and must not blank what only that file had.
            how = Merge.REPLACE if self._specs[name].level is level else Merge.PREFER
            self._rows[name, how].append([obs_id, *row])
        causes = list(dict.fromkeys(reading.bad_values))
        if (omitted := len(causes) - MAX_BAD_VALUES_PER_FILE) > 0:
            causes[MAX_BAD_VALUES_PER_FILE:] = [f"has {omitted} more bad values"]
        for cause in causes:
            self._report(obs_id, level, Kind.BAD_VALUE, cause)

    def _report(self, obs_id: str, level: Level, kind: Kind, cause: str) -> None:
        self._problems.append(Problem(self._datecode, obs_id, level, kind, cause))

    def _delete_what_is_gone(self) -> None:
        for spec in self._specs.values():
            if obs_ids := self._gone[spec.level]:
                statement = sql.SQL('DELETE FROM {} WHERE "ObsID" = ANY(%s)')
                self._connection.execute(statement.format(schema.identifier(spec.name)), [obs_ids])

    def _record_files(self, obs_ids: list[str]) -> None:
        self._connection.execute("DELETE FROM consdb_pipelines.tsdb_files WHERE obs_id = ANY(%s)", [obs_ids])
        with self._connection.cursor().copy("COPY consdb_pipelines.tsdb_files FROM STDIN") as copy:
            for row in self._files:
                copy.write_row(row)
