"""Exit statuses, and errors as one line on stderr."""

import sys
from enum import IntEnum

import psycopg

from consdb_pipelines import postgres
from consdb_pipelines.errors import CannotRunError


class Exit(IntEnum):
    DONE = 0
    COULD_NOT_RUN = 1
    WRONG_USAGE = 2
    BAD_DATA = 3


# Failures of the surroundings. Anything else is a fault of ours, and keeps its traceback.
CANNOT_RUN = (CannotRunError, psycopg.Error, OSError)


def print_error(error: Exception, subject: str = "") -> None:
    remedy = (
        ". Grant that right, or use another role"
        if isinstance(error, psycopg.errors.InsufficientPrivilege)
        else ""
    )
    print(f"Error: {subject}{postgres.explain(error)}{remedy}", file=sys.stderr)
