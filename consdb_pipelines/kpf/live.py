"""One batch from the watcher's queue."""

import time

from consdb_pipelines import postgres
from consdb_pipelines.kpf import folders, queue
from consdb_pipelines.kpf.ingestion import Outcome, Tsdb
from consdb_pipelines.kpf.survey import Observation

BATCH_INTERVAL_SECONDS = 30
# After this a batch starts on no further night, so that the next batch begins on time.
BATCH_BUDGET_SECONDS = 15
# So many take seconds to read, which is not added to the wait for the next batch.
BURST_OBSERVATIONS = 200


def ingest_batch(tsdb: Tsdb) -> list[Outcome]:
    """Ingest, unforced, what is queued and quiet. An entry leaves the queue once its rows are committed."""
    outcomes = []
    with postgres.advisory_lock(tsdb.connection, "tsdb queue"):
        deadline = time.monotonic() + BATCH_BUDGET_SECONDS
        for datecode in queue.quiet_nights(tsdb.connection):
            entries = queue.quiet_entries(tsdb.connection, datecode)
            for observation in tsdb.survey(datecode, entries).observations:
                if _is_being_written(observation):
                    del entries[observation.obs_id]
            if entries:
                outcomes.append(tsdb.ingest(datecode, only=entries))
                queue.remove(tsdb.connection, entries)
            if time.monotonic() > deadline:
                break
    return outcomes


def _is_being_written(observation: Observation) -> bool:
    """Polling does not see every write. A time far in the future must not hold a file back for good."""
    ages = (time.time() - folders.modified_at(stamp) for stamp in observation.on_disk if stamp)
    return any(abs(age) < queue.QUIET_SECONDS for age in ages)
