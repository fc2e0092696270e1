"""How ConsDB stands: the rules on the latest nights, and the files that did not load."""

from collections import Counter

from consdb_pipelines import day_obs, settings
from consdb_pipelines.consdb import problems
from consdb_pipelines.consdb.acknowledgements_file import read_acknowledgements
from consdb_pipelines.consdb.checking import Report, by_rule, check_night
from consdb_pipelines.consdb.instruments import selected_instruments
from consdb_pipelines.consdb.rules import rules_for
from consdb_pipelines.errors import BadFileError
from consdb_pipelines.overview.standing import COMMAND, Standing, reading
from consdb_pipelines.wording import counted

# On a Monday, the whole weekend.
RECENT_NIGHTS = 3


def probe(standing: Standing) -> None:
    _note_acknowledgements(standing)
    last, instruments = day_obs.last_finished(), selected_instruments()
    with reading(settings.consdb_database()) as connection:
        failing = 0
        for instrument in instruments:
            for age in range(RECENT_NIGHTS):
                report = check_night(connection, instrument, day_obs.shift(last, -age))
                failing += bool(report.unacknowledged)
                if not age:
                    _measure(standing, report)
                if not age or report.unacknowledged:
                    _note_night(standing, report)
        standing.backlog = failing
        standing.note(
            "backlog", f"{counted(failing, 'failing night')} among each instrument's last {RECENT_NIGHTS}"
        )
        _note_rejected_files(standing, problems.files_by_night(connection, instruments))


def _note_acknowledgements(standing: Standing) -> None:
    try:
        read_acknowledgements()
    except BadFileError as error:
        standing.note("known gaps", str(error), "edit the file that CONSDB_ACKNOWLEDGEMENTS names")
        standing.measure("acknowledgements_faulty", 1)
    else:
        standing.measure("acknowledgements_faulty", 0)


def _note_night(standing: Standing, report: Report) -> None:
    name, night, broken = report.instrument.name, report.day_obs, list(by_rule(report.unacknowledged))
    text, remedy = report.summary, None
    if broken:
        text += f"; {broken[0]} fails" if len(broken) == 1 else f"; {len(broken)} rules fail"
        remedy = f"{COMMAND} consdb check {night}  # then `consdb ingest` the rows, or acknowledge"
    standing.note(f"{name} {night}", text, remedy, f"nights/{name}/{night}")


def _measure(standing: Standing, report: Report) -> None:
    name = report.instrument.name
    standing.measure("checked_day_obs", report.day_obs, instrument=name)
    standing.measure("exposures", report.exposures, instrument=name)
    counts = Counter((violation.rule, bool(violation.acknowledged)) for violation in report.violations)
    for rule in rules_for(report.instrument):
        standing.measure("violations", counts[rule.name, False], instrument=name, rule=rule.name)
        standing.measure("known_gaps", counts[rule.name, True], instrument=name, rule=rule.name)


def _note_rejected_files(standing: Standing, files: dict[int, int]) -> None:
    standing.rejected = sum(files.values())
    if not files:
        standing.note("rejected files", "none")
        return
    standing.note(
        "rejected files",
        f"{standing.rejected} in {counted(len(files), 'night')}, the latest {max(files)}",
        f"{COMMAND} consdb ingest {max(files)}  # names them; mend each, and repeat",
    )
