"""The short way through a relation that a program wrote: one pattern a line shows that nothing needs care."""

import re

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from cocluster_spark.sources.checks import scan
from cocluster_spark.sources.header import TOTAL_WORDS
from cocluster_spark.sources.layout import Layout
from cocluster_spark.sources.locate import TextFiles, read_lines
from cocluster_spark.sources.weights import usual_weight


def line_pattern(layout: Layout, head: list[str]) -> str | None:
    """What every line of a plain relation matches, in Java and Python alike. None if the head is not plain."""
    if layout.skipped or layout.has_row_numbers or not 2 <= layout.width == len(layout.names) <= 3:
        return None
    if layout.header and head[0].replace('"', "") != layout.separator.join(layout.header):
        return None
    separator = re.escape(layout.separator)
    word = rf'[^{separator}"\\\x00-\x20\xa0\ufeff\ufffd]++'
    cells = [f"{word}(?: {word})*+"] * 2 + [usual_weight(layout)]
    row = separator.join(f'(?:{cell}|"{cell}")' for cell in cells[: layout.width])
    # First cells that may start a totals row or another header.
    doubtful = [
        *map(re.escape, layout.header),
        *(sorted(TOTAL_WORDS) if layout.has_words[0] else ["[a-z :]++"]),
    ]
    header = re.escape(head[0]) if layout.header else ""
    pattern = f'^(?:(?!"?(?iu:{"|".join(doubtful)})"?{separator}){row}|{header}|)$'
    return pattern if all(re.match(pattern, line) for line in head) else None


def read_if_plain(spark: SparkSession, files: TextFiles, layout: Layout) -> DataFrame | None:
    """The columns c0, c1 and perhaps c2, if every line is the header, empty or a faultless row."""
    pattern = line_pattern(layout, files.head)
    if pattern is None or scan(read_lines(spark, files.path), {"other": ~F.col("value").rlike(pattern)}):
        return None
    schema = ", ".join(f"c{index} string" for index in range(layout.width))
    frame = spark.read.csv(files.path, schema=schema, sep=layout.separator, recursiveFileLookup=True)
    return frame.where(F.col("c0") != layout.header[0]) if layout.header else frame
