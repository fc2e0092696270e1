"""The index that we add to upstream's tables."""

from consdb_pipelines.prompt_products.ppdb.database import Ppdb
from consdb_pipelines.prompt_products.tables import MIDPOINT

_NAME = "pipelines_dia_source_midpoint"


def has_time_index(ppdb: Ppdb) -> bool:
    """A site's own will do."""
    statement = """
        SELECT FROM pg_index JOIN pg_attribute ON (attrelid, attnum) = (indrelid, indkey[0])
        JOIN pg_class ON pg_class.oid = indexrelid JOIN pg_am ON pg_am.oid = relam AND amname = 'btree'
        WHERE indrelid = '"DiaSource"'::regclass AND attname = %s AND indisvalid AND indpred IS NULL
    """
    return ppdb.connection.execute(statement, [MIDPOINT]).rowcount > 0


def ensure_time_index(ppdb: Ppdb) -> None:
    """Without blocking replication. An interrupted build leaves an invalid index, which is replaced."""
    if not has_time_index(ppdb):
        ppdb.connection.execute(f"DROP INDEX CONCURRENTLY IF EXISTS {_NAME}")
        ppdb.connection.execute(f'CREATE INDEX CONCURRENTLY {_NAME} ON "DiaSource" ("{MIDPOINT}")')
