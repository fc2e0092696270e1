"""Every domain's definitions together. They load with no settings, and reach no server."""

import dagster as dg

from consdb_pipelines.defs.consdb import nightly


def build_definitions() -> dg.Definitions:
    # Starting a process for each step would take longer than most nights' work.
    return dg.Definitions.merge(nightly.definitions(), dg.Definitions(executor=dg.in_process_executor))
