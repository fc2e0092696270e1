"""A drop's changes to DIA records: noted in the PPDB, sent to the APDB, and compared once replicated."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from consdb_pipelines import settings
from consdb_pipelines.prompt_products.apdb.edits import Batch, Change, Editor
from consdb_pipelines.prompt_products.apdb.sql_edits import read_cells
from consdb_pipelines.prompt_products.chunks import tai_now, to_mjd
from consdb_pipelines.prompt_products.ppdb.database import Ppdb
from consdb_pipelines.prompt_products.ppdb.records import (
    CLOSE,
    TO_DIA_OBJECT,
    TO_SS_OBJECT,
    WITHDRAW_FORCED_SOURCE,
)
from consdb_pipelines.prompt_products.ppdb.settling import settle
from consdb_pipelines.prompt_products.solar_system.drop import REASSOCIATIONS, REMOVALS, WITHDRAWALS
from consdb_pipelines.prompt_products.solar_system.updates import Update
from consdb_pipelines.wording import counted

BATCH_ROWS = 20_000
EXAMPLES = 20

# For each staged row `s`: target_id, visit, detector, new_id, ra, dec and midpoint. What is already
# closed or withdrawn needs no record, and upstream's tool would stop at a second close.
_TARGETS = {
    (REASSOCIATIONS, TO_SS_OBJECT): """
        SELECT "diaSourceId", NULL::int8, NULL::int8, s."ssObjectId", ra, "dec", "midpointMjdTai"
        FROM "DiaSource" WHERE "diaSourceId" = s."diaSourceId"
    """,
    (REMOVALS, CLOSE): """
        SELECT "diaObjectId", NULL::int8, NULL::int8, NULL::int8, ra, "dec", NULL::float8
        FROM "DiaObject" WHERE "diaObjectId" = s."diaObjectId" AND "validityEndMjdTai" IS NULL
    """,
    (WITHDRAWALS, WITHDRAW_FORCED_SOURCE): """
        SELECT "diaObjectId", visit, detector, NULL::int8, ra, "dec", "midpointMjdTai" FROM "DiaForcedSource"
        WHERE ("diaObjectId", visit, detector) = (s."diaObjectId", s.visit, s.detector)
        AND "timeWithdrawnMjdTai" IS NULL
    """,
}
_NOT_SUPERSEDED = f"""(
    SELECT true FROM pipelines_updates AS u
    WHERE u.target_id = c.target_id AND u.time_ns > c.time_ns
    AND c.kind = '{TO_SS_OBJECT}' AND u.kind IN ('{TO_SS_OBJECT}', '{TO_DIA_OBJECT}') LIMIT 1
) IS NULL"""


@dataclass(frozen=True)
class Agreement:
    compared: int
    differing: int
    examples: list[str]

    def __str__(self) -> str:
        changes = counted(self.compared, "change")
        verdict = f"disagree on {self.differing} of" if self.differing else "agree on all"
        return f"The APDB and the PPDB {verdict} {changes} to DIA records"


def note_staged_changes(ppdb: Ppdb, update: Update) -> dict[str, dict[str, int]]:
    counts, noted = {}, 0
    for (part, kind), target in _TARGETS.items():
        count = ppdb.connection.execute(
            f"INSERT INTO pipelines_ssp_changes SELECT %s, %s + row_number() OVER (), %s, r.*"
            f' FROM "staged_{part.table}" AS s, LATERAL ({target} LIMIT 1) AS r',
            [update.time_ns, noted, kind],
        ).rowcount
        counts[part.name], noted = {"changed": count}, noted + count
    return counts


def send(editor: Editor, ppdb: Ppdb, update: Update, *, as_repair: bool = False) -> None:
    """Sending again writes the same cells and the same records. A repair spares what was changed since."""
    for batch in _batches(ppdb, update, _NOT_SUPERSEDED if as_repair else "true"):
        editor.apply(batch)


def resettle(ppdb: Ppdb, update: Update, *, source_is_live: bool) -> None:
    """Move the PPDB's cells that the update set back to their right values."""
    with ppdb.sole_writer(), ppdb.transaction():
        ppdb.connection.execute(
            "INSERT INTO touched SELECT u.target_table, u.target_id, u.visit, u.detector, u.applies_at"
            " FROM pipelines_ssp_changes JOIN pipelines_updates AS u USING (target_id, time_ns, position)"
            " WHERE time_ns = %s",
            [update.time_ns],
        )
        settle(ppdb, source_is_live=source_is_live)


def compare(editor: Editor, ppdb: Ppdb, update: Update) -> Agreement:
    """The live tables of both. A row that has expired from the APDB is judged by the PPDB alone."""
    compared, differing, examples = 0, 0, list[str]()
    window_start = to_mjd(tai_now().timestamp()) - settings.retention_days()
    for batch in _batches(ppdb, update):
        ours, theirs = read_cells(ppdb.connection, ppdb.table(batch.table), batch), editor.cells(batch)
        for change in batch.changes:
            stored = ours.get(change.position)
            may_have_expired = change.midpoint is not None and change.midpoint < window_start
            source = theirs.get(change.position, stored if may_have_expired else None)
            compared += 1
            if stored != source or not stored or not stored[-1]:
                differing += 1
                key = " ".join(f"{name}={value}" for name, value in batch.key_of(change).items())
                cells = f"{', '.join(batch.columns)}: {source} in the APDB, {stored} in the PPDB"
                examples += [f"{batch.table.name} {key}: {cells}"][: EXAMPLES - len(examples)]
    return Agreement(compared, differing, examples)


def _batches(ppdb: Ppdb, update: Update, condition: str = "true") -> Iterator[Batch]:
    statement = (
        f"SELECT kind, {', '.join(map('c.{}'.format, Change._fields))} FROM pipelines_ssp_changes AS c"
        f" WHERE time_ns = %s AND position > %s AND {condition} ORDER BY position LIMIT {BATCH_ROWS}"
    )
    after = 0
    while rows := ppdb.connection.execute(statement, [update.time_ns, after], binary=True).fetchall():
        for kind, group in groupby(rows, lambda row: row[0]):
            yield Batch(kind, update.time_ns, update.unique_id, [Change._make(row[1:]) for row in group])
        after = rows[-1][1]
