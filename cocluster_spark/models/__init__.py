"""The algorithms, written against the blocks interface. Nothing here imports pyspark."""
