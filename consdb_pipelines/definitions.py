"""The Dagster code location."""

from consdb_pipelines.defs.build import build_definitions

defs = build_definitions()
