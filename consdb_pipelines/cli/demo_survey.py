"""The demo's night of replication and the day that follows, told as they happen."""

import io
from collections.abc import Callable
from contextlib import redirect_stdout

from astropy.time import Time
from pyarrow import parquet

from consdb_pipelines import settings
from consdb_pipelines.cli.ppdb_output import print_verdicts
from consdb_pipelines.cli.ssp_output import print_agreement, print_update
from consdb_pipelines.defs.prompt_products import daily_update, export, replication, verification
from consdb_pipelines.local.demo_survey import DemoSurvey
from consdb_pipelines.prompt_products.config import open_both
from consdb_pipelines.prompt_products.solar_system import applying, updates
from consdb_pipelines.prompt_products.verification import verify

RunJob = Callable[[str, int | None], None]


def story(demo: DemoSurvey, run_job: RunJob) -> str:
    """It happens once. A run that was cut short starts again from empty databases."""
    record = demo.directory / "story.txt"
    if not record.exists():
        with redirect_stdout(io.StringIO()) as told:
            _replicate_a_night(demo, run_job)
            _run_the_daytime_cycle(demo, run_job)
        record.write_text(told.getvalue())
    return record.read_text()


def _replicate_a_night(demo: DemoSurvey, run_job: RunJob) -> None:
    def compare(heading: str) -> None:
        print(f"\n{heading}")
        with open_both() as (apdb, ppdb):
            print_verdicts(verify(apdb, ppdb, settings.replication_waits(), day_obs=demo.night))

    survey = demo.start_afresh()
    visits = demo.observe_night(survey)
    run_job(replication.JOB_NAME, None)
    demo.write_late(survey)
    compare(f"The APDB's night {demo.night} is replicated, and then a visit lands in a copied chunk:")
    survey.apdb.withdrawDiaSources([visits[0].source_id(0)])
    survey.apdb.setValidityEnd([visits[-1].object_id(0)], Time.now())
    run_job(replication.JOB_NAME, None)
    run_job(verification.JOB_NAME, demo.night)
    compare("The next run brings it across by itself:")


def _run_the_daytime_cycle(demo: DemoSurvey, run_job: RunJob) -> None:
    run_job(export.JOB_NAME, demo.night)
    unassociated = parquet.read_table(demo.exports / str(demo.night) / export.FILE_NAME)
    print(
        f"\nSolar System Processing gets {len(unassociated)} unassociated sources, and delivers its results."
    )
    with open_both() as (apdb, ppdb):
        demo.find_asteroids(ppdb, unassociated)
        run_job(daily_update.JOB_NAME, demo.night)
        run_job(replication.JOB_NAME, None)
        update = updates.latest(ppdb)
        assert update
        print_update(update, is_new=True)
        print_agreement(applying.agreement(apdb, ppdb, update))
