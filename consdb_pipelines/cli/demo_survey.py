"""The demo's night of replication, told as it happens."""

import io
from collections.abc import Callable
from contextlib import redirect_stdout

from astropy.time import Time

from consdb_pipelines import settings
from consdb_pipelines.cli.ppdb_output import print_verdicts
from consdb_pipelines.defs.prompt_products import replication, verification
from consdb_pipelines.local.demo_survey import DemoSurvey
from consdb_pipelines.prompt_products.config import open_both
from consdb_pipelines.prompt_products.verification import verify

RunJob = Callable[[str, int | None], None]


def story(demo: DemoSurvey, run_job: RunJob) -> str:
    """It happens once. A run that was cut short starts again from empty databases."""
    record = demo.directory / "story.txt"
    if not record.exists():
        with redirect_stdout(io.StringIO()) as told:
            _replicate_a_night(demo, run_job)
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
