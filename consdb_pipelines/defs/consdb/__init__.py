"""ConsDB in Dagster."""
