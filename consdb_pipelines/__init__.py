"""Dagster pipelines that keep observatory databases complete and correct."""
