# The Dagster instance. `demo` and `up` copy this file into DAGSTER_HOME at each start, and the image
# and the chart in deploy/ each lay their own run launcher over it.
storage:
  custom:
    module: consdb_pipelines.defs.storage
    class: PooledPostgresStorage
    config:
      # A postgresql+psycopg2:// URL: Dagster's storage does not work on psycopg 3.
      postgres_url:
        env: DAGSTER_POSTGRES_URL

# The default manager relays a run's stderr through `tail`, which can drop the last lines, and
# those are the alerts. Without it, runs write straight to the stream that the collector reads.
compute_logs:
  module: dagster.core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager

# Keeps each run's DEBUG events off stderr. The UI still has them.
python_logs:
  python_log_level: INFO

concurrency:
  runs:
    max_concurrent_runs: 4
  # A night that waits to be reprocessed stays in the queue, and leaves the slots to other jobs.
  pools:
    default_limit: 1
    granularity: run

run_queue:
  dequeue_interval_seconds: 1

run_launcher:
  module: consdb_pipelines.defs.launcher
  class: WatchfulRunLauncher

# Ends runs that a killed deployment left behind, which would otherwise hold their slots for good.
run_monitoring:
  enabled: true
  poll_interval_seconds: 15
  start_timeout_seconds: 90
  max_runtime_seconds: 7200
  free_slots_after_run_end_seconds: 300

# Ticks only. defs/history.py prunes runs.
retention:
  schedule:
    purge_after_days: {skipped: 2, success: 14, failure: 14}
  sensor:
    purge_after_days: {skipped: 2, success: 14, failure: 14}

telemetry:
  enabled: false

nux:
  enabled: false
