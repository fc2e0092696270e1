"""The editor for each kind of APDB."""

from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.prompt_products.apdb.cassandra_edits import CassandraEditor
from consdb_pipelines.prompt_products.apdb.cassandra_source import CassandraApdb
from consdb_pipelines.prompt_products.apdb.edits import Editor
from consdb_pipelines.prompt_products.apdb.source import UPDATES_TABLE, Apdb
from consdb_pipelines.prompt_products.apdb.sql_edits import SqlEditor
from consdb_pipelines.prompt_products.apdb.sql_source import SqlApdb


def editor_of(apdb: Apdb) -> Editor:
    if isinstance(apdb, SqlApdb) and UPDATES_TABLE in apdb.tables:
        return SqlEditor(apdb)
    if isinstance(apdb, CassandraApdb) and UPDATES_TABLE in apdb.keyspace.tables:
        return CassandraEditor(apdb.keyspace)
    raise CannotRunError(f"the APDB has no table {UPDATES_TABLE}: migrate it to a layout with update records")
