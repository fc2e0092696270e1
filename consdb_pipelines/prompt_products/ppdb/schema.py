"""Creating a PPDB as `ppdb-cli create-sql` does, so that either tool can use it."""

import sqlalchemy
from felis.datamodel import Schema
from lsst.dax.apdb import schema_model
from lsst.dax.apdb.sql.modelToSql import ModelToSql
from psycopg import sql
from sqlalchemy import Column, Index

from consdb_pipelines import ddl, postgres
from consdb_pipelines.prompt_products.ppdb.database import Ppdb
from consdb_pipelines.prompt_products.ppdb.indexes import ensure_time_index
from consdb_pipelines.prompt_products.tables import END, OBJECT_ID

DEFAULT_DEFINITION = "resource://lsst.sdm.schemas/apdb.yaml"
# The version of upstream's own layout that this follows, which its tool checks before it writes.
UPSTREAM_LAYOUT_VERSION = "0.1.1"


def create_ppdb(connection: postgres.Connection, schema: str, definition: str | None = None) -> bool:
    """Returns whether it was created. One that exists only gains our own tables and index."""
    created = _create_upstreams_tables(connection, schema, definition)
    ensure_time_index(Ppdb(connection, schema))
    return created


def _create_upstreams_tables(connection: postgres.Connection, schema: str, definition: str | None) -> bool:
    with postgres.advisory_lock(connection, schema), connection.transaction():
        if "PpdbReplicaChunk" in postgres.describe_tables(connection, schema):
            return False
        model = schema_model.Schema.from_felis(
            Schema.from_uri(definition or DEFAULT_DEFINITION, context={"id_generation": True})
        )
        metadata = sqlalchemy.MetaData(schema=schema)
        ModelToSql(metadata).make_tables(table for table in model.tables if table.name != "DiaObjectLast")
        objects = metadata.tables[f"{schema}.DiaObject"].columns
        Index(
            f"IDX_DiaObject_{OBJECT_ID}_{END}_IS_NULL",
            objects[OBJECT_ID],
            postgresql_where=objects[END].is_(None),
        )
        times = {
            name: Column(name, sqlalchemy.TIMESTAMP(timezone=True), nullable=False)
            for name in ("last_update_time", "replica_time")
        }
        sqlalchemy.Table(
            "PpdbReplicaChunk",
            metadata,
            Column("apdb_replica_chunk", sqlalchemy.BigInteger, primary_key=True, autoincrement=False),
            times["last_update_time"],
            Column("unique_id", sqlalchemy.Uuid, nullable=False),
            times["replica_time"],
            *(Index(f"PpdbInsertId_idx_{name}", name) for name in times),
        )
        ddl.create_tables(connection, metadata)
        assert model.version
        connection.execute(
            sql.SQL("INSERT INTO {} VALUES ('version:schema', %s), ('version:PpdbSql', %s)").format(
                sql.Identifier(schema, "metadata")
            ),
            [model.version.current, UPSTREAM_LAYOUT_VERSION],
        )
    return True
