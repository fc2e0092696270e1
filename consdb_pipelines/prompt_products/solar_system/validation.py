"""What is wrong with a staged drop."""

from collections.abc import Iterator, Mapping

from consdb_pipelines.prompt_products.ppdb.database import Ppdb
from consdb_pipelines.prompt_products.solar_system.catalogues import CATALOGUES
from consdb_pipelines.prompt_products.solar_system.drop import (
    OBJECTS,
    ORBITS,
    PARTS,
    REASSOCIATIONS,
    REMOVALS,
    SOURCES,
    WITHDRAWALS,
    Drop,
    Part,
)

# Catalogues grow. Identifications and retractions remove far less than this in a day.
MAX_SHRINKAGE = 0.1
EXAMPLES = 5

_IN_THE_PPDB = {
    SOURCES: "DiaSource",
    REASSOCIATIONS: "DiaSource",
    REMOVALS: "DiaObject",
    WITHDRAWALS: "DiaForcedSource",
}
_REFERENCES = [
    (OBJECTS, "designation", ORBITS),
    (SOURCES, "designation", ORBITS),
    (SOURCES, "ssObjectId", OBJECTS),
    (REASSOCIATIONS, "ssObjectId", OBJECTS),
]

# A part, the columns to show, the cause, and what follows `FROM <its stage> AS s` to find the rows.
_Rule = tuple[Part, tuple[str, ...], str, str]


def row_faults(ppdb: Ppdb, drop: Drop) -> Iterator[str]:
    for part, columns, cause, clause in _rules():
        if part not in drop.files:
            continue
        name, shown = drop.files[part].path.name, ", ".join(f's."{column}"::text' for column in columns)
        rows = ppdb.connection.execute(
            f'SELECT count(*) OVER (), s.position, {shown} FROM "keys_{part.table}" AS s {clause}'
            f" ORDER BY s.position LIMIT {EXAMPLES}"
        ).fetchall()
        for _, position, *values in rows:
            cells = " ".join(f"{column}={value}" for column, value in zip(columns, values, strict=True))
            yield f"{name}: row {position}: {cells} {cause}"
        if rows and rows[0][0] > EXAMPLES:
            yield f"{name}: and so on, {rows[0][0]} rows in all"


def _rules() -> Iterator[_Rule]:
    unique = [(part, part.key) for part in PARTS]
    unique += [(catalogue.part, (name,)) for catalogue in CATALOGUES for name in catalogue.unique]
    for part, columns in unique:
        names = ", ".join(f'"{name}"' for name in columns)
        repeated = f'SELECT {names} FROM "keys_{part.table}" GROUP BY {names} HAVING count(*) > 1'
        # Without a repeat, the second pass over the stage is never made.
        clause = f"WHERE EXISTS ({repeated}) AND ({names}) IN ({repeated})"
        yield part, columns, "is in more than one row", clause
    for part, table in _IN_THE_PPDB.items():
        same_key = " AND ".join(f'r."{name}" = s."{name}"' for name in part.key)
        clause = f'WHERE (SELECT true FROM "{table}" AS r WHERE {same_key} LIMIT 1) IS NULL'
        yield part, part.key, f"is not in the PPDB's {table}", clause
    for part, column, parent in _REFERENCES:
        lookups = (
            f'NOT EXISTS (SELECT FROM "{prefix}_{parent.table}" AS r WHERE r."{column}" = s."{column}")'
            for prefix in ("keys", "lacking")
        )
        clause = f'WHERE s."{column}" IS NOT NULL AND {" AND ".join(lookups)}'
        yield part, (column,), f"is neither in the drop's {parent.name} nor in the PPDB's", clause
    for catalogue in CATALOGUES:
        for name in {*catalogue.part.key, *catalogue.unique} - {catalogue.identity}:
            clause = f'WHERE "{name}" IN (SELECT "{name}" FROM {catalogue.lacking} WHERE is_kept)'
            cause = f"belongs to another {catalogue.identity}, which the drop lacks but other rows refer to"
            yield catalogue.part, (name,), cause, clause


def shrinkage(ppdb: Ppdb, drop: Drop, last_counts: Mapping[str, Mapping[str, int]]) -> Iterator[str]:
    for part in (ORBITS, OBJECTS):
        [(stored,)] = ppdb.connection.execute(f'SELECT count(*) FROM "{part.table}"')
        before, listed = stored - last_counts.get(part.table, {}).get("kept", 0), drop.files[part]
        if listed.rows < before * (1 - MAX_SHRINKAGE):
            yield (
                f"{listed.path.name}: has shrunk from {before} rows to {listed.rows}. "
                "If that is right, apply it with --allow-shrink"
            )
