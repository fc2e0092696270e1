"""Loading one instrument's night from whichever roots are set."""

from consdb_pipelines import postgres
from consdb_pipelines.consdb import problems
from consdb_pipelines.consdb.headers.loading import load_headers
from consdb_pipelines.consdb.instruments import Instrument
from consdb_pipelines.consdb.outcome import Outcome, Progress
from consdb_pipelines.consdb.quicklook.loading import load_quicklook
from consdb_pipelines.consdb.tables import Layout
from consdb_pipelines.files import Root
from consdb_pipelines.settings import ConsDbRoots


def ingest_night(
    connection: postgres.Connection,
    instrument: Instrument,
    day_obs: int,
    roots: ConsDbRoots,
    *,
    overwrite: bool = False,
    progress: Progress = lambda done, total: None,
) -> Outcome:
    """Read every file of the night, headers first, since quicklook rows need their parents."""
    sources = (("headers", roots.headers, load_headers), ("quicklook", roots.quicklook, load_quicklook))
    layout = Layout(connection, instrument)
    problems.FORMAT.ensure(connection)
    total = Outcome()
    with postgres.advisory_lock(connection, f"{instrument.schema}:{day_obs}"):
        for source, location, load in sources:
            if location:
                outcome = load(connection, layout, Root(location), day_obs, overwrite, progress)
                problems.record(connection, instrument, day_obs, source, outcome.problems)
                total.include(outcome)
    total.problems = sorted(set(total.problems))
    return total
