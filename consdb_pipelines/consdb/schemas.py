"""Creating the real ConsDB schemas from Rubin's own definitions."""

from functools import cache
from importlib.resources import files

import sqlalchemy
from felis.datamodel import Schema
from felis.metadata import MetaDataBuilder

from consdb_pipelines import ddl, postgres
from consdb_pipelines.consdb.instruments import Instrument


@cache
def definition(instrument: Instrument) -> sqlalchemy.MetaData:
    with (files("lsst.sdm.schemas") / f"{instrument.schema}.yaml").open() as source:
        return MetaDataBuilder(Schema.from_stream(source, context={"id_generation": True})).build()


def create_schema(connection: postgres.Connection, instrument: Instrument) -> bool:
    """Create it whole, and say so. One that has tables is someone else's to migrate, and is left alone."""
    with postgres.advisory_lock(connection, instrument.schema), connection.transaction():
        if postgres.describe_tables(connection, instrument.schema):
            return False
        ddl.create_tables(connection, definition(instrument))
    return True
