"""The APDB and PPDB in Dagster. Their libraries are slow to import, so each step imports its own work."""
