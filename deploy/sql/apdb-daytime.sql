-- After apdb.sql, and run like it: the changes that a day's Solar System results make.
\set ON_ERROR_STOP on
SET search_path = :"schema";

GRANT TEMP ON DATABASE :"DBNAME" TO :"writer";
GRANT INSERT, UPDATE ON "ApdbReplicaChunks", "ApdbUpdateRecordChunks" TO :"writer";
GRANT UPDATE ("diaObjectId", "ssObjectId", "ssObjectReassocTimeMjdTai") ON "DiaSource" TO :"writer";
GRANT UPDATE ("timeWithdrawnMjdTai") ON "DiaForcedSource" TO :"writer";
GRANT UPDATE ("validityEndMjdTai") ON "DiaObject" TO :"writer";

-- Only an APDB whose dia_object_index is last_object_table has this.
SELECT format('GRANT SELECT, DELETE ON %I TO %I', tablename, :'writer')
FROM pg_tables WHERE schemaname = :'schema' AND tablename = 'DiaObjectLast'
\gexec
