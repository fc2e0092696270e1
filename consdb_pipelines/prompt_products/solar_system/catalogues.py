"""Replacing mpc_orbits and SSObject in place, and adding to SSSource."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from psycopg import sql

from consdb_pipelines.prompt_products.ppdb.database import Ppdb
from consdb_pipelines.prompt_products.solar_system.drop import OBJECTS, ORBITS, SOURCES, Part
from consdb_pipelines.staging import Merge, Stage

Counts = dict[str, dict[str, int]]  # added, updated, removed and kept, by table

_OLDER_SS_SOURCE = """(
    SELECT true FROM "SSSource" AS s WHERE s.{0} = r.{0}
    AND (SELECT true FROM "keys_SSSource" AS new WHERE new."diaSourceId" = s."diaSourceId" LIMIT 1) IS NULL
    LIMIT 1
)"""


@dataclass(frozen=True)
class Catalogue:
    part: Part
    identity: str  # the column by which other rows refer to it
    unique: tuple[str, ...]  # besides its key
    referrers: tuple[str, ...]  # SQL that is true if the stored row `r` will still be referred to

    @property
    def same_keys(self) -> str:
        return " AND ".join(f'r."{name}" = s."{name}"' for name in (*self.part.key, *self.unique))

    @property
    def lacking(self) -> str:
        """A temporary table of the stored rows that the drop lacks, with `is_kept`."""
        return f'"lacking_{self.part.table}"'


# Objects come first, because one that is kept keeps its orbit.
CATALOGUES = (
    Catalogue(
        OBJECTS,
        "ssObjectId",
        ("designation",),
        (
            _OLDER_SS_SOURCE.format('"ssObjectId"'),
            '(SELECT true FROM "DiaSource" AS s WHERE s."ssObjectId" = r."ssObjectId" LIMIT 1)',
            '"ssObjectId" IN (SELECT "ssObjectId" FROM "keys_SSSource")',
            '"ssObjectId" IN (SELECT "ssObjectId" FROM "keys_DiaSource")',
            '"ssObjectId" IN (SELECT new_id FROM pipelines_ssp_changes'
            " WHERE time_ns = ANY(%(under_way)s::int8[]))",
        ),
    ),
    Catalogue(
        ORBITS,
        "designation",
        ("designation", "packed_primary_provisional_designation", "unpacked_primary_provisional_designation"),
        (
            _OLDER_SS_SOURCE.format("designation"),
            'designation IN (SELECT designation FROM "lacking_SSObject" WHERE is_kept)',
            'designation IN (SELECT designation FROM "keys_SSObject")',
            'designation IN (SELECT designation FROM "keys_SSSource")',
        ),
    ),
)


def join_whole_tables(ppdb: Ppdb) -> None:
    """For the rest of the transaction. The tables that grow for ever are reached by subqueries only."""
    ppdb.connection.execute("SET LOCAL enable_hashjoin = on; SET LOCAL enable_nestloop = off")


def find_lacking_rows(ppdb: Ppdb, under_way: Sequence[int]) -> None:
    """`under_way` are earlier updates whose re-associations have yet to reach the PPDB."""
    execute = ppdb.connection.execute
    execute('CREATE INDEX ON "keys_SSSource" ("diaSourceId")')
    for catalogue in CATALOGUES:
        table, identity = catalogue.part.table, f'"{catalogue.identity}"'
        columns = ", ".join(f'"{name}"' for name in (*catalogue.part.key, *catalogue.unique))
        # Nearly all rows come again under the same keys, and need no further look.
        execute(
            f'CREATE TEMP TABLE "rekeyed_{table}" ON COMMIT DROP AS SELECT {columns} FROM "{table}" AS r'
            f' WHERE NOT EXISTS (SELECT FROM "keys_{table}" AS s WHERE {catalogue.same_keys});'
            f'ANALYZE "rekeyed_{table}"'
        )
        execute(
            f"CREATE TEMP TABLE {catalogue.lacking} ON COMMIT DROP AS SELECT *, false AS is_kept"
            f' FROM "rekeyed_{table}" AS r'
            f' WHERE NOT EXISTS (SELECT FROM "keys_{table}" WHERE {identity} = r.{identity})'
        )
        execute(f"ANALYZE {catalogue.lacking}")
        for referrer in catalogue.referrers:
            execute(
                f"UPDATE {catalogue.lacking} AS r SET is_kept = true WHERE NOT is_kept AND {referrer}",
                {"under_way": list(under_way)},
            )


def merge(ppdb: Ppdb, stages: Mapping[Part, Stage]) -> Counts:
    """One statement, because foreign keys are checked at its end, and unique values may change hands."""
    execute, steps, counts = ppdb.connection.execute, [], Counts()
    for catalogue in CATALOGUES:
        table, [key] = catalogue.part.table, catalogue.part.key
        [(kept, lacking)] = execute(
            f"SELECT count(*) FILTER (WHERE is_kept), count(*) FROM {catalogue.lacking}"
        )
        counts[table] = {"removed": lacking - kept, "kept": kept}
        # A row whose unique value goes to another must make way. It comes back from the drop.
        displaced = [
            f'SELECT r."{key}" FROM "rekeyed_{table}" AS r JOIN "keys_{table}" AS s USING ("{name}")'
            f' WHERE r."{key}" <> s."{key}"'
            for name in catalogue.unique
        ]
        going = " UNION ".join([f'SELECT "{key}" FROM {catalogue.lacking} WHERE NOT is_kept', *displaced])
        execute(f'CREATE TEMP TABLE "going_{table}" ON COMMIT DROP AS {going}')
        steps.append(
            sql.SQL(
                f'"gone_{table}" AS (DELETE FROM "{table}"'
                f' WHERE "{key}" = ANY(ARRAY(TABLE "going_{table}")) RETURNING 1)'
            ).format()
        )
    parts = (OBJECTS, ORBITS, SOURCES)
    for part in parts:
        after_deleting = "true" if part is SOURCES else f'(SELECT count(*) FROM "gone_{part.table}") >= 0'
        upsert = stages[part].upsert(part.key, Merge.REPLACE, condition=after_deleting)
        steps.append(sql.SQL("{} AS ({})").format(sql.Identifier(f"written_{part.table}"), upsert))
    totals = " UNION ALL ".join(
        f"""SELECT '{part.table}', count(*) FILTER (WHERE added), count(*) FROM "written_{part.table}" """
        for part in parts
    )
    execute("SET LOCAL enable_nestloop = on; SET LOCAL enable_hashjoin = off; SET LOCAL enable_seqscan = off")
    for table, added, written in execute(sql.SQL(f"WITH {{}} {totals}").format(sql.SQL(", ").join(steps))):
        counts[table] = {"added": added, "updated": written - added, **counts.get(table, {})}
    return counts
