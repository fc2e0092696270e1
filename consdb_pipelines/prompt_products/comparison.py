"""Where the PPDB departs from the right values of some staged rows."""

from dataclasses import dataclass

from psycopg import sql

from consdb_pipelines.prompt_products.apdb.source import Apdb
from consdb_pipelines.prompt_products.ppdb import ledger, records
from consdb_pipelines.prompt_products.ppdb.right_values import right_cells, targets
from consdb_pipelines.prompt_products.ppdb.rows import StagedRows
from consdb_pipelines.staging import all_equal, column_list

EXAMPLES = 2


@dataclass(frozen=True)
class Differences:
    missing: int
    changed: int
    examples: list[str]


class Comparison:
    """Fills the temporary table `differences`: each row's position and wrong columns, NULL if missing."""

    def __init__(self, apdb: Apdb, staged: StagedRows) -> None:
        self._staged = staged
        derived = right_cells(staged.table, count_may_be_edited=apdb.is_live)
        self._right: dict[str, sql.Composable] = {name: sql.Identifier("r", name) for name in staged.columns}
        self._right |= {name: sql.SQL(expression) for name, expression in derived.items()}
        tests = {
            name: sql.SQL("{} IS DISTINCT FROM {}").format(sql.Identifier("stored", name), value)
            for name, value in self._right.items()
        }
        staged.execute("DROP TABLE IF EXISTS pg_temp.differences")
        self._count = staged.execute(
            """
            CREATE TEMP TABLE differences ON COMMIT DROP AS
            SELECT r.position,
                   CASE WHEN stored.ctid IS NOT NULL THEN array_remove(ARRAY[{names}], NULL) END AS wrong
            FROM {stage} AS r LEFT JOIN {table} AS stored ON {same_key}
            -- CASE keeps the costly fingerprint from being taken of every row.
            WHERE CASE WHEN stored.ctid IS NULL OR {any_test} THEN (
                SELECT true FROM pipelines_quarantine AS q
                WHERE (q.chunk, q.target_table, q.fingerprint) = ({chunk}, {name}, {fingerprint})
            ) IS NULL END
            """,
            names=sql.SQL(", ").join(
                sql.SQL("CASE WHEN {} THEN {} END").format(test, name) for name, test in tests.items()
            ),
            any_test=sql.SQL(" OR ").join(tests.values()),
            same_key=all_equal(staged.table.key, "stored", "r"),
        ).rowcount
        if self._count:
            self._excuse_records_still_to_come(apdb)

    def __bool__(self) -> bool:
        return self._count > 0

    def summary(self) -> Differences:
        key = self._staged.table.key
        [(missing, changed)] = self._staged.execute(
            "SELECT count(*) - count(wrong), count(wrong) FROM differences"
        )
        rows = self._staged.execute(
            "SELECT wrong, {key} FROM differences JOIN {stage} USING (position)"
            " ORDER BY position LIMIT {limit}",
            key=column_list(key),
            limit=EXAMPLES,
        )
        examples = [
            " ".join(f"{name}={value}" for name, value in zip(key, values, strict=True))
            + (f" differs in {', '.join(wrong)}" if wrong else " is missing")
            for wrong, *values in rows
        ]
        return Differences(missing, changed, examples)

    def keep_only_differing_rows(self) -> None:
        self._staged.execute(
            "CREATE INDEX ON differences (position);"
            "DELETE FROM {stage} AS r"
            " WHERE NOT EXISTS (SELECT FROM differences AS d WHERE d.position = r.position)"
        )

    def restore_changed_cells(self) -> None:
        assignments = sql.SQL(", ").join(
            sql.SQL("{} = CASE WHEN {} = ANY(wrong) THEN {} ELSE {} END").format(
                sql.Identifier(name), name, value, sql.Identifier("stored", name)
            )
            for name, value in self._right.items()
        )
        self._staged.execute(
            "UPDATE {table} AS stored SET {assignments} FROM differences JOIN {stage} AS r USING (position)"
            " WHERE wrong IS NOT NULL AND {same_key}",
            assignments=assignments,
            same_key=all_equal(self._staged.table.key, "stored", "r"),
        )

    def _excuse_records_still_to_come(self, apdb: Apdb) -> None:
        """Records in chunks that we have yet to read may already show, on either side.

        A SQL APDB shows them in its rows at once, and upstream's tool may have applied them to the PPDB.
        """
        ppdb, table = self._staged.ppdb, self._staged.table
        chunks = apdb.chunks()
        read = ledger.current_entries(ppdb, chunks)
        records.stage_records(
            ppdb, (r for chunk in chunks if chunk.id not in read for r in apdb.update_records(chunk))
        )
        self._staged.execute(
            f"""
            CREATE INDEX ON staged_pipelines_updates (target_id);
            UPDATE differences AS d SET wrong = ARRAY(
                SELECT name FROM unnest(wrong) AS name WHERE (
                    SELECT true FROM staged_pipelines_updates AS s
                    WHERE {targets(table, "s")} AND name = ANY({records.COLUMNS_SET})
                    AND {records.IS_UNKNOWN} LIMIT 1
                ) IS NULL
            )
            FROM {{stage}} AS r WHERE r.position = d.position AND wrong IS NOT NULL
            """
        )
        self._count -= self._staged.execute("DELETE FROM differences WHERE cardinality(wrong) = 0").rowcount


def quarantine_rivals(apdb: Apdb, staged: StagedRows) -> None:
    """Of a visit stored twice, a row that equals the stored one needs nothing. One that differs is kept."""
    if Comparison(apdb, staged):
        staged.quarantine(
            sql.SQL("position = ANY(ARRAY(SELECT position FROM differences))"),
            sql.Literal("the PPDB already has another row with this key, as when a visit is stored twice"),
        )
