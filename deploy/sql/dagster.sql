-- What `status` and the metrics read of Dagster's history. Run as its owner, once Dagster has started:
--   psql -1 -v reader=ROLE -f dagster.sql DATABASE
\set ON_ERROR_STOP on

GRANT CONNECT ON DATABASE :"DBNAME" TO :"reader";
GRANT SELECT (timestamp) ON daemon_heartbeats TO :"reader";
GRANT SELECT (id, run_id, pipeline_name, partition, backfill_id, status, update_timestamp) ON runs TO :"reader";
GRANT SELECT (selector_id, status, timestamp, tick_body) ON job_ticks TO :"reader";
GRANT SELECT (id, asset_key, partition, dagster_event_type, timestamp) ON event_logs TO :"reader";
GRANT SELECT (id, asset_key, check_name, partition, execution_status, evaluation_event)
    ON asset_check_executions TO :"reader";
