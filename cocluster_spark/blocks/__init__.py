"""Sparse matrices on Spark or in process: the one map-reduce primitive."""
