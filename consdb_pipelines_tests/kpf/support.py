"""Simulated observations, and what the TSDB holds of them."""

import os
import time
from datetime import datetime, timedelta

from psycopg.rows import dict_row

from consdb_pipelines.kpf import catalogue, queue
from consdb_pipelines.local.simulated_kpf import SimulatedObservation

NIGHT = 20240422


def observation(tsdb, number=0, source="Star", night=NIGHT):
    start = datetime.strptime(str(night), "%Y%m%d") + timedelta(minutes=10 + number)
    return SimulatedObservation(tsdb.roots, start, source)


def written(tsdb, count, night=NIGHT):
    return [observation(tsdb, number, night=night).write() for number in range(count)]


def cell(tsdb, found, keyword):
    """The value, or "no row"."""
    [table] = [spec.name for spec in catalogue.tables() if keyword in spec.columns]
    statement = f'SELECT "{keyword}" FROM {table} WHERE "ObsID" = %s'
    return (tsdb.connection.execute(statement, [found.obs_id]).fetchone() or ["no row"])[0]


def dump(connection):
    """Every cell but the read times, by table and ObsID."""
    cursor = connection.cursor(row_factory=dict_row)
    return {
        spec.name: {
            row["ObsID"]: {name: value for name, value in row.items() if not name.endswith("_read_time")}
            for row in cursor.execute(f"SELECT * FROM {spec.name}")
        }
        for spec in catalogue.tables()
    }


def tables_holding(tsdb, found):
    return {table for table, rows in dump(tsdb.connection).items() if found.obs_id in rows}


def tables_of(*levels):
    return {spec.name for spec in catalogue.tables() if spec.level in (None, *levels)}


def causes(outcome):
    return [f"{problem.place} {problem.cause}" for problem in outcome.problems]


def queued(tsdb):
    return {obs_id for (obs_id,) in tsdb.connection.execute("SELECT obs_id FROM consdb_pipelines.tsdb_queue")}


def let_time_pass(tsdb, seconds=100):
    """Age the queue, and every file that is not yet quiet."""
    tsdb.connection.execute(
        "UPDATE consdb_pipelines.tsdb_queue"
        " SET queued_at = queued_at - %(by)s, changed_at = changed_at - %(by)s",
        {"by": timedelta(seconds=seconds)},
    )
    for root in tsdb.roots.values():
        for path in root.rglob("*.fits"):
            if time.time() - path.stat().st_mtime < queue.QUIET_SECONDS:
                os.utime(path, (0, path.stat().st_mtime - seconds))


def comparable(contents):
    """What a reader found, in a form in which NaN equals NaN and 1 differs from 1.0 and True."""
    return {
        (extension, name): repr(value)
        for extension, hdu in contents.items()
        for name, value in {"": None, **hdu.cards, **hdu.columns}.items()
    }


def journal(recipe_folder):
    """What recipe.py has noted since the last call."""
    lines = (recipe_folder / "journal").read_text().splitlines()
    (recipe_folder / "journal").write_text("")
    return lines
