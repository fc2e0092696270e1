-- ConsDB. Run as its owner, after `consdb-pipelines consdb init`, for two roles that exist:
--   psql -1 -v reader=ROLE -v writer=ROLE -f consdb.sql DATABASE
-- The reader checks and serves. The writer also loads, and can delete none of Rubin's rows.
\set ON_ERROR_STOP on

GRANT CONNECT ON DATABASE :"DBNAME" TO :"reader", :"writer";
GRANT TEMP ON DATABASE :"DBNAME" TO :"writer";
GRANT USAGE ON SCHEMA cdb_lsstcam, cdb_latiss, consdb_pipelines TO :"reader", :"writer";

-- Each instrument has those of these tables that its schema version defines.
SELECT format('GRANT SELECT ON %I.%I TO %I, %I', schemaname, tablename, :'reader', :'writer'),
       format('GRANT INSERT, UPDATE ON %I.%I TO %I', schemaname, tablename, :'writer')
FROM pg_tables
WHERE schemaname IN ('cdb_lsstcam', 'cdb_latiss')
  AND tablename IN (
      'exposure', 'ccdexposure', 'ccdexposure_camera',
      'exposure_quicklook', 'visit1_quicklook', 'ccdexposure_quicklook', 'ccdvisit1_quicklook'
  )
\gexec

GRANT SELECT ON consdb_pipelines.format_versions, consdb_pipelines.consdb_load_problems TO :"reader", :"writer";
GRANT INSERT, DELETE ON consdb_pipelines.consdb_load_problems TO :"writer";
