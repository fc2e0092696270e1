"""The log lines that Loki's rules match. Their text is an interface: do not reword it."""

from consdb_pipelines import postgres
from consdb_pipelines.consdb.checking import Report, by_rule
from consdb_pipelines.consdb.instruments import Instrument
from consdb_pipelines.consdb.ranges import format_ranges
from consdb_pipelines.errors import BadFileError
from consdb_pipelines.logs import stderr_logger

# The name under which Rubin's own job logs, so that existing filters keep matching.
_log = stderr_logger("lsst.consdb.daily_consistency_check")


def log_report(report: Report) -> None:
    """Known gaps are left out. A faulty file of them is an error, after the night's own line."""
    night = f"instrument={report.instrument.name} day_obs={report.day_obs}"
    if not report.exposures:
        _log.warning("event=consdb_table_consistency_no_data %s", night)
    elif not report.unacknowledged:
        _log.info("event=consdb_table_consistency_ok %s", night)
    else:
        message = "; ".join(
            f"{rule} failed for seq_num {format_ranges(violation.seq_num for violation in violations)}"
            for rule, violations in by_rule(report.unacknowledged).items()
        )
        _log.error(
            "event=consdb_table_consistency_alert %s num_inconsistencies=%d message='%s'",
            night,
            len(report.unacknowledged),
            message,
        )
    if report.known_gaps.error:
        log_failure(report.instrument, report.day_obs, BadFileError(report.known_gaps.error))


def log_failure(instrument: Instrument, day_obs: int, error: Exception) -> None:
    # The cause may quote anything, and must stay inside its own quotes.
    cause = postgres.explain(error).replace("\\", "/").replace("'", '"') or type(error).__name__
    _log.error(
        "event=consdb_table_consistency_error instrument=%s day_obs=%d message='%s'",
        instrument.name,
        day_obs,
        cause,
    )
