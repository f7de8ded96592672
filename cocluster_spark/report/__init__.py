"""A run's small tables as findings, tables, charts and one HTML page. Nothing here runs Spark."""
