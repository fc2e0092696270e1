"""Our own tables, which sit in a schema of their own and carry a format version."""

from dataclasses import dataclass

import psycopg

from consdb_pipelines import postgres
from consdb_pipelines.errors import CannotRunError

SCHEMA = "consdb_pipelines"


@dataclass(frozen=True)
class Format:
    """One component's tables. `tables` is the SQL that creates them."""

    component: str
    version: int
    tables: str

    def is_present(self, connection: postgres.Connection) -> bool:
        """Whether this role can see the tables. Those of another version are an error."""
        try:
            with connection.transaction():
                stored = connection.execute(
                    f"SELECT version FROM {SCHEMA}.format_versions WHERE component = %s", [self.component]
                ).fetchone()
        except (psycopg.errors.UndefinedTable, psycopg.errors.InsufficientPrivilege):
            return False
        if stored and stored[0] != self.version:
            raise CannotRunError(
                f"the {self.component} tables in schema {SCHEMA} have format {stored[0]}, and this release "
                f"reads format {self.version}: upgrade consdb-pipelines"
            )
        return stored is not None

    def ensure(self, connection: postgres.Connection) -> None:
        """Create the tables if need be. Once they exist, this needs no right to create anything."""
        with postgres.advisory_lock(connection, SCHEMA):
            if self.is_present(connection):
                return
            try:
                with connection.transaction():
                    postgres.ensure_schema(connection, SCHEMA)
                    connection.execute(
                        f"CREATE TABLE IF NOT EXISTS {SCHEMA}.format_versions"
                        " (component text PRIMARY KEY, version integer NOT NULL)"
                    )
                    connection.execute(self.tables)
                    connection.execute(
                        f"INSERT INTO {SCHEMA}.format_versions VALUES (%s, %s)",
                        [self.component, self.version],
                    )
            except (psycopg.errors.InsufficientPrivilege, psycopg.errors.ReadOnlySqlTransaction) as error:
                raise CannotRunError(
                    f"cannot use or create schema {SCHEMA}: {postgres.explain(error)}. Run `consdb-pipelines "
                    f"{self.component} init` as a role that may, and grant this role its tables"
                ) from None
