"""Creating tables from SQLAlchemy's descriptions, inside our own connection and transaction."""

import sqlalchemy

from consdb_pipelines import postgres


def create_tables(connection: postgres.Connection, metadata: sqlalchemy.MetaData) -> None:
    elements: list[sqlalchemy.schema.ExecutableDDLElement] = []
    engine = sqlalchemy.create_mock_engine("postgresql://", lambda element, *_: elements.append(element))
    metadata.create_all(engine, checkfirst=False)
    postgres.ensure_schema(connection, metadata.schema or "public")
    for element in elements:
        # The dialect doubles each percent sign, for a driver that would substitute parameters.
        connection.execute(str(element.compile(dialect=engine.dialect)).replace("%%", "%"))
