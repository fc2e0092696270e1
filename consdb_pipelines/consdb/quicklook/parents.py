"""Finding each quicklook row's parent, from its id, its natural key, or both."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from psycopg import sql

from consdb_pipelines import postgres
from consdb_pipelines.consdb.tables import Layout, TableSpec
from consdb_pipelines.staging import column_list

Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]
_NOT_FOUND = -1


@dataclass(frozen=True)
class Matches:
    keys: dict[str, Integers]  # the parent's id and natural key, meaningless in a row with a fault
    faults: dict[str, Mask]  # the rows to refuse, by cause


class Parents:
    """The keys of the night's parent rows.

    They are held as runs in which the id and the last column of the natural key count up together.
    An exposure's detectors are one run, so a longer night takes next to no more memory.
    """

    def __init__(
        self, connection: postgres.Connection, layout: Layout, child: TableSpec, day_obs: int
    ) -> None:
        assert child.parent
        self._child, self._parent_name, self._day_obs = child, child.parent.name, day_obs
        self._within_night = child.natural_key[1:]
        *firsts, lengths = _read_runs(connection, layout, child.parent, day_obs)
        self._firsts = dict(zip((child.id_column, *self._within_night), firsts, strict=True))
        self._by_id = _Runs(firsts[0], lengths)
        self._by_natural_key = _Runs(_pack(firsts[1:]), lengths)

    def match(self, cells: Mapping[str, pa.Array], rows: int) -> Matches:
        """`cells` has whichever key columns the file has. The folder supplies a missing day_obs."""
        given, value = {}, {}
        for name in (self._child.id_column, *self._child.natural_key):
            column = cells[name] if name in cells else pa.nulls(rows, pa.int64())
            given[name] = column.is_valid().to_numpy(zero_copy_only=False)
            value[name] = column.fill_null(0).to_numpy()

        has_id = given[self._child.id_column]
        has_natural_key = np.logical_and.reduce([given[name] for name in self._within_night])
        run, step = np.where(
            has_id,
            self._by_id.find(value[self._child.id_column]),
            self._by_natural_key.find(_pack([value[name] for name in self._within_night])),
        )
        keys = {name: first[run] if len(first) else value[name] for name, first in self._firsts.items()}
        keys |= {name: keys[name] + step for name in (self._child.id_column, self._within_night[-1])}
        keys["day_obs"] = np.full(rows, self._day_obs)
        faults = {
            f"with neither {self._child.id_column} nor {' and '.join(self._within_night)}": ~(
                has_id | has_natural_key
            ),
            f"from another night than {self._day_obs}": given["day_obs"]
            & (value["day_obs"] != self._day_obs),
            f"without a parent in this night's {self._parent_name}": run == _NOT_FOUND,
            "whose id and natural key name different parents": np.logical_or.reduce(
                [given[name] & (value[name] != keys[name]) for name in self._within_night]
            ),
        }
        return Matches(keys, faults)


def _read_runs(connection: postgres.Connection, layout: Layout, parent: TableSpec, day_obs: int) -> Integers:
    """The first id of each run, each column of its first natural key less day_obs, and its length."""
    *leading, last = parent.natural_key
    names = (parent.id_column, *parent.natural_key[1:])
    firsts = [sql.SQL("int8send(min({}))").format(sql.Identifier(name)) for name in names]
    # One packed value, since a Python object for each number would cost ten times the memory.
    statement = sql.SQL(
        """
        SELECT string_agg(packed, '') FROM (
            SELECT {firsts} || int8send(count(*)) AS packed FROM (
                SELECT day_obs, {names}, {last} - row_number() OVER in_step AS run
                FROM {table} WHERE day_obs = %s
                WINDOW in_step AS (PARTITION BY {leading}, {id} - {last} ORDER BY {last})
            ) AS keys GROUP BY {leading}, {id} - {last}, run
        ) AS runs
        """
    ).format(
        firsts=sql.SQL(" || ").join(firsts),
        names=column_list(names),
        id=sql.Identifier(parent.id_column),
        leading=column_list(leading),
        last=sql.Identifier(last),
        table=layout.table(parent).identifier,
    )
    with postgres.quick_reads(connection):
        [(packed,)] = connection.execute(statement, [day_obs], binary=True)
    return np.frombuffer(packed or b"", ">i8").reshape(-1, len(names) + 1).T.astype(np.int64)


class _Runs:
    def __init__(self, firsts: Integers, lengths: Integers) -> None:
        self._order = np.argsort(firsts)
        self._firsts, self._lasts = firsts[self._order], (firsts + lengths - 1)[self._order]

    def find(self, wanted: Integers) -> tuple[Integers, Integers]:
        """The run that holds each key, and how far into it the key lies."""
        if not len(self._order):
            return np.full_like(wanted, _NOT_FOUND), np.zeros_like(wanted)
        nearest = np.searchsorted(self._lasts, wanted).clip(max=len(self._order) - 1)
        first = self._firsts[nearest]
        inside = (first <= wanted) & (wanted <= self._lasts[nearest])
        return np.where(inside, self._order[nearest], _NOT_FOUND), wanted - first


def _pack(columns: list[Integers]) -> Integers:
    """One or two columns of 32-bit integers as a single key."""
    return columns[0] if len(columns) == 1 else (columns[0] << 32) + columns[1]
