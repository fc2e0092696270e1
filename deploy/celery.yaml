
# The image appends this to consdb_pipelines/dagster.yaml. Workers read the same two variables.
run_launcher:
  module: dagster_celery.launcher
  class: CeleryRunLauncher
  config:
    broker:
      env: CELERY_BROKER_URL
    backend:
      env: CELERY_RESULT_BACKEND
    default_queue: dagster
