"""Gaps in seq_num. They can be legitimate, so they are listed and fail nothing."""

from itertools import pairwise

from psycopg import sql

from consdb_pipelines import postgres
from consdb_pipelines.consdb.instruments import Instrument
from consdb_pipelines.consdb.ranges import format_runs
from consdb_pipelines.consdb.tables import EXPOSURE, Layout


def seq_num_gaps(connection: postgres.Connection, instrument: Instrument, day_obs: int) -> str:
    """The numbers from 1 up to the night's last that no exposure has, as in `3-5,9`."""
    statement = sql.SQL("SELECT seq_num FROM {} WHERE day_obs = %s AND seq_num > 0 ORDER BY 1").format(
        Layout(connection, instrument).table(EXPOSURE).identifier
    )
    with postgres.quick_reads(connection):
        taken = [0, *(seq_num for (seq_num,) in connection.execute(statement, [day_obs]))]
    return format_runs((before + 1, after - 1) for before, after in pairwise(taken) if after - before > 1)
