"""`consdb-pipelines consdb ...`"""

import json
import sys
from contextlib import ExitStack
from itertools import product
from typing import Annotated

import typer

from consdb_pipelines import day_obs, postgres, settings
from consdb_pipelines.cli.consdb_output import print_outcome, print_report
from consdb_pipelines.cli.exits import CANNOT_RUN, Exit, print_error
from consdb_pipelines.cli.progress import progress_bar
from consdb_pipelines.consdb import alerts, problems
from consdb_pipelines.consdb.checking import check_night
from consdb_pipelines.consdb.instruments import selected_instruments
from consdb_pipelines.errors import CannotRunError

app = typer.Typer(
    help="Rubin's ConsDB, at DB_HOST, DB_PORT, DB_USER, DB_PASS and DB_NAME. "
    "INSTRUMENTS, as in 'lsstcam;latiss', restricts each command.",
    no_args_is_help=True,
)


@app.command()
def init() -> None:
    """Create the instruments' schemas and our bookkeeping tables. What exists is left as it is."""
    from consdb_pipelines.consdb.schemas import create_schema

    instruments = selected_instruments()
    with postgres.connect(settings.consdb_database()) as connection:
        for instrument in instruments:
            created = create_schema(connection, instrument)
            print(f"{instrument.schema}: {'created' if created else 'already there'}")
        problems.FORMAT.ensure(connection)


@app.command()
def ingest(
    day: Annotated[str, typer.Argument(metavar="DAY", help="20260519 or 2026-05-19.")],
    last: Annotated[
        str | None, typer.Argument(metavar="[LAST]", help="Load every night through this one.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace stored values in the columns that the files supply.")
    ] = False,
) -> None:
    """Load headers and quicklook files.

    They come from CONSDB_HEADER_ROOT and CONSDB_QUICKLOOK_ROOT. Exits 3 if any did not load in full.
    """
    from consdb_pipelines.consdb.ingestion import ingest_night

    days, instruments = _days(day_obs.parse(day), last), selected_instruments()
    if not (roots := settings.consdb_roots()):
        raise CannotRunError(
            "there is nothing to load from: set CONSDB_HEADER_ROOT, CONSDB_QUICKLOOK_ROOT or both"
        )
    found_bad_data = False
    with postgres.connect(settings.consdb_database()) as connection:
        for night, instrument in product(days, instruments):
            label = f"{instrument.name} {night}"
            try:
                with progress_bar(label) as progress:
                    outcome = ingest_night(
                        connection, instrument, night, roots, overwrite=overwrite, progress=progress
                    )
            except CANNOT_RUN as error:
                print_error(error, f"{label}: ")
                raise typer.Exit(Exit.COULD_NOT_RUN) from None
            print_outcome(label, outcome)
            found_bad_data |= bool(outcome.problems)
    raise typer.Exit(Exit.BAD_DATA if found_bad_data else Exit.DONE)


@app.command()
def check(
    day: Annotated[
        str | None,
        typer.Argument(
            metavar="[DAY]", help="20260519 or 2026-05-19. Default: DAY_OBS, else the last night to end."
        ),
    ] = None,
    through: Annotated[
        str | None, typer.Option(metavar="LAST", help="Check every night through this one.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the violations as a JSON array.")] = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit 3 on a violation that is not acknowledged.")
    ] = False,
) -> None:
    """Apply the consistency rules, and log one event for each instrument and night. Only reads.

    The known gaps in the file CONSDB_ACKNOWLEDGEMENTS are printed, but left out of the event.
    """
    first = day_obs.parse(day) if day is not None else settings.day("DAY_OBS") or day_obs.last_finished()
    nights = list(product(_days(first, through), selected_instruments()))
    failed, alerted, violations = False, False, 0
    connection = None
    with ExitStack() as stack:
        progress = stack.enter_context(progress_bar("checking")) if through else None
        for done, (night, instrument) in enumerate(nights, start=1):
            try:
                if connection is None or connection.closed:
                    connection = stack.enter_context(postgres.connect(settings.consdb_database()))
                report = check_night(connection, instrument, night)
            except Exception as error:  # whatever the cause, a checker that did not run must say so
                alerts.log_failure(instrument, night, error)
                failed = True
                continue
            alerts.log_report(report)
            failed |= bool(report.known_gaps.error)
            alerted |= bool(report.unacknowledged)
            if as_json:
                # Written as they are found, so that a year of nights needs no more memory than one.
                for position, violation in enumerate(report.violations, start=violations):
                    fields = {"instrument": instrument.name, **violation.as_json()}
                    sys.stdout.write((",\n" if position else "[\n") + json.dumps(fields))
            else:
                print_report(report)
            violations += len(report.violations)
            if progress:
                progress(done, len(nights))
    if as_json:
        print("\n]" if violations else "[]")
    raise typer.Exit(Exit.COULD_NOT_RUN if failed else Exit.BAD_DATA if strict and alerted else Exit.DONE)


def _days(first: int, last: str | None) -> list[int]:
    return day_obs.span(first, first if last is None else day_obs.parse(last))
