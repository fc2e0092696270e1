# The image lays these sections over consdb_pipelines/dagster.yaml. Workers read the same two variables.
run_launcher:
  module: dagster_celery.launcher
  class: CeleryRunLauncher
  config:
    broker:
      env: CELERY_BROKER_URL
    backend:
      env: CELERY_RESULT_BACKEND
    default_queue: dagster

# A run that lost its worker is started again, since every write can be repeated.
run_retries:
  enabled: true
  max_retries: 2
  retry_on_asset_or_op_failure: false
