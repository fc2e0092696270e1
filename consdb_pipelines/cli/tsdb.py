"""`consdb-pipelines tsdb ...`: the commands that write."""

import signal
from contextlib import suppress
from typing import Annotated

import typer

from consdb_pipelines import day_obs, postgres
from consdb_pipelines.cli import tsdb_reading
from consdb_pipelines.cli.exits import Exit, print_error
from consdb_pipelines.cli.progress import progress_bar
from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.kpf import settings
from consdb_pipelines.wording import counted

app = typer.Typer(
    help="The Keck Planet Finder's TSDB, at TSDBSERVER, TSDBPORT, TSDBNAME, TSDBUSER and TSDBPASS, "
    "with its files under KPF_DATA_ROOT.",
    no_args_is_help=True,
)

Start = Annotated[str, typer.Argument(metavar="START", help="A datecode: 20240422 or 2024-04-22.")]
End = Annotated[str | None, typer.Argument(metavar="[END]", help="The last datecode. Default: START.")]


@app.command()
def init() -> None:
    """Create the tables, or add what they lack. Rows, and a database that Keck's code built, are kept."""
    from consdb_pipelines.kpf import schema

    with postgres.connect(settings.database()) as connection:
        added = schema.initialise(connection)
    print(f"Added {counted(added.tables, 'table')} and {added.indexes} of the indexes.")
    if added.columns:
        print(f"Added {counted(added.columns, 'column')}, which the next forced ingest or scan will fill.")


@app.command()
def ingest(
    start: Start,
    end: End = None,
    force: Annotated[
        bool, typer.Option("--force", help="Also read the files that have not changed.")
    ] = False,
) -> None:
    """Read new and changed observations, newest night first. Exits 3 on a bad or lost file."""
    from consdb_pipelines.cli.tsdb_output import print_outcome, print_root_strays
    from consdb_pipelines.kpf.ingestion import open_tsdb

    first, last = _span(start, end)
    found_bad_data = False
    with open_tsdb() as tsdb:
        if not (nights := tsdb.nights(first, last)):
            print(f"There are no files or rows from {first} to {last}.")
        for number, night in enumerate(nights, start=1):
            with progress_bar(f"{night}, night {number} of {len(nights)}") as progress:
                outcome = tsdb.ingest(night, force=force, progress=progress)
            print_outcome(outcome)
            found_bad_data |= bool(outcome.problems)
        print_root_strays(tsdb.roots)
    raise typer.Exit(Exit.BAD_DATA if found_bad_data else Exit.DONE)


@app.command()
def watch(
    poll: Annotated[
        float | None,
        typer.Option(
            min=0,
            max=3600,
            metavar="SECONDS",
            help="Look this often, where a network mount sends no events. Default: KPF_POLL_SECONDS.",
        ),
    ] = None,
) -> None:
    """Queue the observations whose files change, for Dagster's sensor to ingest. Runs until stopped."""
    from consdb_pipelines.kpf import watcher

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        watcher.watch(settings.poll_seconds() if poll is None else poll)


@app.command()
def reprocess(
    start: Start,
    end: End = None,
    only_drift: Annotated[bool, typer.Option("--only-drift", help="Leave out the main recipe.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the steps, and run none.")] = False,
    restart: Annotated[
        bool, typer.Option("--restart", help="Start afresh, even if this range was interrupted.")
    ] = False,
) -> None:
    """For each night, newest first: the main recipe, an ingest, the drift recipe, an ingest.

    Exits 1 if a recipe failed, or else 3 on a bad or lost file.
    """
    from consdb_pipelines.cli.tsdb_output import print_outcome
    from consdb_pipelines.kpf import reprocessing
    from consdb_pipelines.kpf.ingestion import open_tsdb
    from consdb_pipelines.logs import stderr_logger

    request = reprocessing.Request(*_span(start, end), only_drift)
    failed, found_bad_data = False, False
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with open_tsdb() as tsdb:
        if dry_run:
            for night, steps in reprocessing.remaining_steps(tsdb, request, restart=restart).items():
                lines = [f"{night}: {step}" for step in steps]
                print("\n".join(lines) or f"{night}: already done by an interrupted run")
            return
        log = stderr_logger(reprocessing.__name__)
        for done in reprocessing.reprocess(tsdb, request, log.info, restart=restart):
            print_outcome(done.outcome)
            if done.failure:
                print_error(CannotRunError(done.failure), f"{done.outcome.datecode}: ")
            failed |= bool(done.failure)
            found_bad_data |= bool(done.outcome.problems)
    raise typer.Exit(Exit.COULD_NOT_RUN if failed else Exit.BAD_DATA if found_bad_data else Exit.DONE)


@app.command()
def forget(
    start: Annotated[
        str | None, typer.Argument(metavar="[START]", help="A datecode. Default: every night.")
    ] = None,
    end: End = None,
    yes: Annotated[bool, typer.Option("--yes", help="Delete. Without it, only the plan is shown.")] = False,
) -> None:
    """Confirm that vanished files are lost for good, and delete the rows that were kept for them."""
    from consdb_pipelines.cli.tsdb_output import print_problems
    from consdb_pipelines.kpf.ingestion import open_tsdb

    span = () if start is None else _span(start, end)
    files = 0
    with open_tsdb() as tsdb:
        for night in tsdb.nights(*span):
            if losses := tsdb.losses(night):
                print(f"{night}: {counted(len(losses), 'lost file')}")
                print_problems(losses)
                files += len(losses)
                if yes:
                    tsdb.forget(night, losses)
    if not files:
        print("Nothing is lost.")
    elif yes:
        print(f"Deleted what was kept of {counted(files, 'file')}.")
    else:
        print(f"Nothing was deleted. With --yes, what is kept of {counted(files, 'file')} will be.")


app.command()(tsdb_reading.query)
app.command()(tsdb_reading.plot)
app.command()(tsdb_reading.keywords)


def _span(start: str, end: str | None) -> tuple[int, int]:
    days = day_obs.span(day_obs.parse(start), day_obs.parse(start if end is None else end))
    return days[0], days[-1]
