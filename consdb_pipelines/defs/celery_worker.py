"""The application of a Celery worker that takes whole runs: `celery --app` names this module.

Dagster judges a run's health by its task's state in Redis, where a worker that was killed leaves
STARTED for good. Here that state is a lease, which only a living worker renews.
"""

from celery.signals import heartbeat_sent
from celery.worker.state import active_requests
from dagster_celery.app import app

# Thirty heartbeats.
LEASE_SECONDS = 60

app.conf.update(
    result_expires=LEASE_SECONDS,
    # A new process for each run, as with the other launchers.
    worker_max_tasks_per_child=1,
    worker_prefetch_multiplier=1,
    # Celery would put a prefix of its own on the alert lines.
    worker_redirect_stdouts=False,
)


def renew_leases(**_: object) -> None:
    for request in list(active_requests):
        app.backend.expire(app.backend.get_key_for_task(request.id), LEASE_SECONDS)


heartbeat_sent.connect(renew_leases)
