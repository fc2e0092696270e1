"""Our own tables, which sit beside the observatories' and carry a format version."""

from dataclasses import dataclass

import psycopg
from psycopg import sql

from consdb_pipelines import postgres
from consdb_pipelines.errors import CannotRunError

SCHEMA = "consdb_pipelines"


@dataclass(frozen=True)
class Format:
    """One component's tables. `tables` is the SQL that creates them."""

    component: str
    version: int
    tables: str
    schema: str = SCHEMA
    versions_table: str = "format_versions"

    def _on_versions(self, statement: str) -> sql.Composed:
        return sql.SQL(statement).format(sql.Identifier(self.schema, self.versions_table))

    def is_present(self, connection: postgres.Connection) -> bool:
        """Whether this role can see the tables. Those of another version are an error."""
        try:
            with connection.transaction():
                stored = connection.execute(
                    self._on_versions("SELECT version FROM {} WHERE component = %s"), [self.component]
                ).fetchone()
        except (psycopg.errors.UndefinedTable, psycopg.errors.InsufficientPrivilege):
            return False
        if stored and stored[0] != self.version:
            raise CannotRunError(
                f"the {self.component} tables in schema {self.schema} have format {stored[0]}, "
                f"and this release reads format {self.version}: upgrade consdb-pipelines"
            )
        return stored is not None

    def ensure(self, connection: postgres.Connection) -> None:
        """Create the tables if need be. Once they exist, this needs no right to create anything."""
        if self.is_present(connection):
            return
        with postgres.advisory_lock(connection, self.schema):
            if self.is_present(connection):
                return
            try:
                with connection.transaction():
                    postgres.ensure_schema(connection, self.schema)
                    connection.execute(
                        self._on_versions(
                            "CREATE TABLE IF NOT EXISTS {}"
                            " (component text PRIMARY KEY, version integer NOT NULL)"
                        )
                    )
                    connection.execute(self.tables)
                    connection.execute(
                        self._on_versions("INSERT INTO {} VALUES (%s, %s)"),
                        [self.component, self.version],
                    )
            except (psycopg.errors.InsufficientPrivilege, psycopg.errors.ReadOnlySqlTransaction) as error:
                raise CannotRunError(
                    f"cannot use or create schema {self.schema}: {postgres.explain(error)}. "
                    f"Run `consdb-pipelines {self.component} init` as a role that may, "
                    "and grant this role its tables"
                ) from None
