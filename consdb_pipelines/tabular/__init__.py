"""Parquet, CSV and ECSV files as rows for PostgreSQL."""
