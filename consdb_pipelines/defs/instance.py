"""The Dagster instance at DAGSTER_HOME, for commands that start it or run jobs in it."""

import dagster as dg

from consdb_pipelines.errors import CannotRunError


def open_instance() -> dg.DagsterInstance:
    """The first opening creates Dagster's tables, which two services starting together would race to do."""
    try:
        return dg.DagsterInstance.get()
    except Exception as error:  # Dagster passes on the errors of several libraries
        raise CannotRunError(str(error)) from None
