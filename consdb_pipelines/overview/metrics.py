"""A survey as Prometheus gauges. What could not be measured is absent, never zero."""

from collections.abc import Iterator, Sequence

from prometheus_client.core import GaugeMetricFamily

from consdb_pipelines.overview.standing import Sample, Standing

NAMESPACE = "consdb_pipelines"
GAUGES = {
    "configured": "Whether the domain has its settings.",
    "reachable": "Whether the domain's databases answered in time.",
    "needs_attention": "Whether `status` has a remedy for the domain.",
    "last_success_timestamp_seconds": "When the domain's pipeline last did its work.",
    "rejected": "Files that did not load in full, or for replication rows in quarantine.",
    "checked_day_obs": "The last night to have ended, which the next three gauges describe.",
    "exposures": "The night's exposures.",
    "violations": "Exposures that break the rule, without known gaps.",
    "known_gaps": "Exposures that break the rule, and are acknowledged.",
    "acknowledgements_faulty": "Whether the file of known gaps is refused.",
    "last_check_timestamp_seconds": "When Dagster last checked any night of the instrument, or 0.",
    "replication_lag_seconds": "Time since the last write to the oldest chunk that is ready but not copied.",
    "replication_ready_chunks": "Chunks that are ready but not copied.",
    "replication_waiting_updates": "Update records that wait for their row.",
    "tsdb_queue_length": "Observations in the watcher's queue.",
    "tsdb_queue_age_seconds": "The longest wait in the watcher's queue.",
    "tsdb_watcher_heartbeat_age_seconds": "Time since the watcher's heartbeat, or +Inf.",
    "dagster_daemon_heartbeat_age_seconds": "Time since the daemon's heartbeat, or +Inf.",
}


class Gauges:
    """A Prometheus collector."""

    def __init__(self, standings: Sequence[Standing]) -> None:
        self._standings = standings

    def collect(self) -> Iterator[GaugeMetricFamily]:
        families = {name: GaugeMetricFamily(f"{NAMESPACE}_{name}", text) for name, text in GAUGES.items()}
        for standing in self._standings:
            for metric, value, labels in [*_common_samples(standing), *standing.samples]:
                families[metric].add_sample(families[metric].name, labels, value)
        return (family for family in families.values() if family.samples)


def _common_samples(standing: Standing) -> list[Sample]:
    values: dict[str, float | None] = {"configured": standing.configured}
    if standing.configured:
        values |= {
            "reachable": standing.reachable,
            "needs_attention": standing.needs_attention,
            "last_success_timestamp_seconds": standing.last_success.timestamp()
            if standing.last_success
            else None,
            "rejected": standing.rejected,
        }
    labels = {"domain": standing.name}
    return [Sample(name, float(value), labels) for name, value in values.items() if value is not None]
