"""The Delta schemas, and the only code that reads or writes DEST."""
