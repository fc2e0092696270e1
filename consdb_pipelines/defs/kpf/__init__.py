"""The KPF TSDB in Dagster."""
