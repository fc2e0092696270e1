"""The REST API and the report pages."""
