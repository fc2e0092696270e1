-- The KPF TSDB. Run as its owner, after each `consdb-pipelines tsdb init`, for two roles that exist:
--   psql -1 -v reader=ROLE -v writer=ROLE -f tsdb.sql DATABASE
-- The reader queries and reports status. The writer also ingests and watches.
\set ON_ERROR_STOP on

GRANT CONNECT ON DATABASE :"DBNAME" TO :"reader", :"writer";
GRANT TEMP ON DATABASE :"DBNAME" TO :"writer";
GRANT USAGE ON SCHEMA public, consdb_pipelines TO :"reader", :"writer";
GRANT SELECT ON consdb_pipelines.format_versions, public.tsdb_metadata TO :"reader", :"writer";

SELECT format('GRANT SELECT ON %I.%I TO %I, %I', schemaname, tablename, :'reader', :'writer'),
       format('GRANT INSERT, UPDATE, DELETE ON %I.%I TO %I', schemaname, tablename, :'writer')
FROM pg_tables
WHERE schemaname IN ('public', 'consdb_pipelines')
  AND starts_with(tablename, 'tsdb_') AND tablename <> 'tsdb_metadata'
\gexec
