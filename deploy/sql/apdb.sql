-- An APDB in PostgreSQL, with no table prefix. Run as its owner, for two roles that exist:
--   psql -1 -v schema=SCHEMA -v reader=ROLE -v writer=ROLE -f apdb.sql DATABASE
-- This is enough to replicate and verify. apdb-daytime.sql and apdb-deletion.sql let the writer write.
\set ON_ERROR_STOP on
SET search_path = :"schema";

GRANT CONNECT ON DATABASE :"DBNAME" TO :"reader", :"writer";
GRANT USAGE ON SCHEMA :"schema" TO :"reader", :"writer";
GRANT SELECT ON
    "ApdbReplicaChunks", "DiaObjectChunks", "DiaSourceChunks", "DiaForcedSourceChunks", "ApdbUpdateRecordChunks"
TO :"reader", :"writer";
GRANT SELECT ON "DiaObject", "DiaSource", "DiaForcedSource" TO :"writer";
