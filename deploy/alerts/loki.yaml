# For Loki's ruler. Change the stream selector if your collector labels the pods differently.
groups:
  - name: consdb-pipelines
    interval: 1m
    rules:
      - alert: ConsDbInconsistent
        expr: |
          sum by (instrument, day_obs) (count_over_time(
            {app="consdb-pipelines"}
              |= "daily_consistency_check event=consdb_table_consistency_alert "
              | regexp `instrument=(?P<instrument>\w+) day_obs=(?P<day_obs>\d+)`
          [1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instrument }} {{ $labels.day_obs }} breaks a consistency rule"
          runbook: docs/runbook.md#consdb_table_consistency_alert

      - alert: ConsDbNightHasNoData
        expr: |
          sum by (instrument, day_obs) (count_over_time(
            {app="consdb-pipelines"}
              |= "daily_consistency_check event=consdb_table_consistency_no_data "
              | regexp `instrument=(?P<instrument>\w+) day_obs=(?P<day_obs>\d+)`
          [1h])) > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instrument }} {{ $labels.day_obs }} has no exposures"
          runbook: docs/runbook.md#consdb_table_consistency_no_data

      - alert: ConsDbCheckFailed
        expr: |
          sum by (instrument, day_obs) (count_over_time(
            {app="consdb-pipelines"}
              |= "daily_consistency_check event=consdb_table_consistency_error "
              | regexp `instrument=(?P<instrument>\w+) day_obs=(?P<day_obs>\d+)`
          [1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: "The check of {{ $labels.instrument }} {{ $labels.day_obs }} met an error"
          runbook: docs/runbook.md#consdb_table_consistency_error

      # A day, and two hours for the nightly run to be late.
      - alert: ConsDbCheckSilent
        expr: |
          absent_over_time(
            {app="consdb-pipelines"}
              |= "daily_consistency_check event=consdb_table_consistency_"
          [26h])
        labels: {severity: critical}
        annotations:
          summary: No night has been checked for 26 hours
          runbook: docs/runbook.md#consdb_table_consistency_ok
