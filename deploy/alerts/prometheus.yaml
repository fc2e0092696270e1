# For the metrics of `consdb-pipelines serve`. The limits are those of `consdb-pipelines status`,
# which gives the remedy for each alert.
groups:
  - name: consdb-pipelines
    rules:
      - alert: PipelinesMetricsMissing
        expr: absent(consdb_pipelines_configured)
        for: 10m
        labels: {severity: critical}
        annotations: {summary: "The API is not being scraped, so no other rule here can fire"}

      - alert: PipelinesDatabaseUnreachable
        expr: consdb_pipelines_reachable == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "The databases of {{ $labels.domain }} do not answer"}

      - alert: PipelinesNeedAttention
        expr: consdb_pipelines_needs_attention == 1 unless consdb_pipelines_reachable == 0
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.domain }} has a failed run, a rejected input or other unfinished work"}

      - alert: DagsterDaemonSilent
        expr: consdb_pipelines_dagster_daemon_heartbeat_age_seconds > 300
        for: 5m
        labels: {severity: critical}
        annotations: {summary: Nothing is being scheduled}

      - alert: ConsDbRuleBroken
        expr: consdb_pipelines_violations > 0
        # The night's files are loaded some minutes after it ends.
        for: 2h
        labels: {severity: warning}
        annotations: {summary: "Last night of {{ $labels.instrument }} breaks {{ $labels.rule }}"}

      - alert: ConsDbCheckOverdue
        expr: time() - consdb_pipelines_last_check_timestamp_seconds > 26 * 3600
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "No night of {{ $labels.instrument }} has been checked for 26 hours"}

      # The default PPDB_MAX_WAIT_SECONDS, and ten minutes.
      - alert: PpdbReplicationBehind
        expr: consdb_pipelines_replication_lag_seconds > 1500
        for: 5m
        labels: {severity: critical}
        annotations: {summary: A chunk that is ready has not been copied}

      - alert: KpfWatcherSilent
        expr: consdb_pipelines_tsdb_watcher_heartbeat_age_seconds > 60
        for: 5m
        labels: {severity: critical}
        annotations: {summary: New KPF files are not being noticed}

      - alert: KpfQueueStuck
        expr: consdb_pipelines_tsdb_queue_age_seconds > 600
        for: 5m
        labels: {severity: warning}
        annotations: {summary: A KPF observation has been queued for over ten minutes}
