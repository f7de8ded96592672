"""Log lines to requests to sessions."""
