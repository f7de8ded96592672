"""Generated sites, visitors and logs with known truth."""
