-- After apdb.sql, and run like it: `apdb prune-chunks`, `apdb expire` and their schedules.
\set ON_ERROR_STOP on
SET search_path = :"schema";

GRANT DELETE ON "ApdbReplicaChunks", "ApdbUpdateRecordChunks", "DiaSource", "DiaForcedSource" TO :"writer";
