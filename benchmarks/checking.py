"""The rules and `consdb check`, on a night of 1,000 exposures among 30."""

import sys
from collections.abc import Mapping
from functools import partial

from benchmarks import history, todays_check
from benchmarks.measuring import (
    COMMAND,
    medians,
    new_consdb,
    report_cost,
    report_dagster_run,
    report_process,
    report_speed_up,
    run,
)
from consdb_pipelines import postgres
from consdb_pipelines.consdb.checking import check_night
from consdb_pipelines.consdb.instruments import LSSTCAM
from consdb_pipelines.settings import Database, consdb_environment
from consdb_pipelines_tests.support.old_layout import make_old_layout

CLEAN, FAULTY, NEW = 20260630, 20260629, 20260701
VIOLATIONS = 400
_BARE_CONNECT = (
    "import os, psycopg; e = os.environ; psycopg.connect(host=e['DB_HOST'], port=e['DB_PORT'],"
    " user=e['DB_USER'], password=e['DB_PASS'], dbname=e['DB_NAME'])"
)


def measure(server: Database, dagster: Mapping[str, str], seed: int) -> None:
    long, short = (with_history(server, nights, seed) for nights in (30, 3))
    _compare_rules("nine rules, clean night", long, CLEAN, 0, at_least=6)
    _compare_rules(f"nine rules, {VIOLATIONS} violations", long, FAULTY, VIOLATIONS, at_least=4.5)
    with postgres.connect(long) as thirty, postgres.connect(short) as three:
        timings = medians(
            *(partial(check_night, side, LSSTCAM, CLEAN) for side in (thirty, three)), rounds=21
        )
        report_cost("nine rules, 30 nights of history against 3", *timings)

    environment = consdb_environment(long)
    ours, bare, script = medians(
        partial(run, [COMMAND, "consdb", "check", str(CLEAN)], environment),
        partial(run, [sys.executable, "-c", _BARE_CONNECT], environment),
        partial(run, [sys.executable, todays_check.__file__, str(CLEAN)], environment),
    )
    report_cost("consdb check, against a bare connection", ours, bare, at_most=3)
    report_speed_up("consdb check, against the script on default server settings", ours, script)
    report_process(
        "consdb check --json, faulty night", [COMMAND, "consdb", "check", str(FAULTY), "--json"], environment
    )
    report_dagster_run("Dagster run that only checks", "consdb_night", FAULTY, {**dagster, **environment})

    with postgres.connect(long) as connection:
        history.fill_history(connection, NEW, 1)
    _compare_rules("nine rules, a night not yet vacuumed or analysed", long, NEW, 0, rounds=3)
    with postgres.connect(short) as connection:
        make_old_layout(connection, LSSTCAM.schema)
        connection.execute("VACUUM ANALYZE")
    _compare_rules("nine rules, layout 1.8.0, 3 nights", short, FAULTY, VIOLATIONS)


def with_history(server: Database, nights: int, seed: int) -> Database:
    database = new_consdb(server, f"history_{nights}")
    with postgres.connect(database) as connection:
        history.fill_history(connection, CLEAN, nights)
        history.plant_faults(connection, FAULTY, VIOLATIONS, seed)
        connection.execute("VACUUM ANALYZE")
        connection.execute("CHECKPOINT")
    return database


def _compare_rules(
    label: str, database: Database, day: int, expected: int, at_least: float | None = None, rounds: int = 9
) -> None:
    with postgres.connect(database) as ours, todays_check.connect(consdb_environment(database)) as theirs:
        theirs.exec_driver_sql("SET jit = off")
        found = [
            (violation.rule, violation.seq_num) for violation in check_night(ours, LSSTCAM, day).violations
        ]
        assert len(found) == expected and found == sorted(todays_check.violations(theirs, day))
        timings = medians(
            partial(check_night, ours, LSSTCAM, day),
            partial(todays_check.violations, theirs, day),
            rounds=rounds,
        )
    report_speed_up(label, timings[0], timings[1], at_least)
