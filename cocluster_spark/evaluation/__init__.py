"""Measures of a clustering. Nothing here imports pyspark."""
