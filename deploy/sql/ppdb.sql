-- The PPDB. Run as its owner, after `consdb-pipelines ppdb init`, for two roles that exist:
--   psql -1 -v schema=SCHEMA -v reader=ROLE -v writer=ROLE -f ppdb.sql DATABASE
-- The reader reports status. The writer replicates and repairs, and can delete no DIA row.
\set ON_ERROR_STOP on
SET search_path = :"schema";

GRANT CONNECT ON DATABASE :"DBNAME" TO :"reader", :"writer";
GRANT TEMP ON DATABASE :"DBNAME" TO :"writer";
GRANT USAGE ON SCHEMA :"schema" TO :"reader", :"writer";

GRANT SELECT ON
    "PpdbReplicaChunk", pipelines_format_versions, pipelines_ledger, pipelines_quarantine,
    pipelines_updates, pipelines_ssp_updates
TO :"reader", :"writer";

GRANT SELECT, INSERT, UPDATE ON "DiaObject", "DiaSource", "DiaForcedSource" TO :"writer";
GRANT INSERT, UPDATE ON "PpdbReplicaChunk", pipelines_updates, pipelines_ssp_updates TO :"writer";
GRANT INSERT, UPDATE, DELETE ON pipelines_ledger, pipelines_quarantine TO :"writer";
GRANT SELECT, INSERT ON pipelines_original_counts, pipelines_ssp_changes TO :"writer";
GRANT USAGE ON SEQUENCE pipelines_held_ids TO :"writer";

-- Each day's Solar System results replace the last.
GRANT SELECT, INSERT, UPDATE, DELETE ON mpc_orbits, "SSObject", "SSSource" TO :"writer";
