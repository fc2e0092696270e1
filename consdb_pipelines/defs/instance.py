"""The Dagster instance at DAGSTER_HOME, for commands that start it or run jobs in it."""

import dagster as dg
from sqlalchemy.exc import DBAPIError

from consdb_pipelines.errors import CannotRunError


def open_instance() -> dg.DagsterInstance:
    """The first opening creates Dagster's tables, which two services starting together would race to do."""
    try:
        return dg.DagsterInstance.get()
    except DBAPIError as error:
        cause = str(error.orig).partition("\n")[0]
        raise CannotRunError(
            f"cannot set up Dagster's tables: {cause}. Give it a database of its own"
        ) from None
