"""Assets, checks, jobs and schedules. Only this package imports Dagster."""
