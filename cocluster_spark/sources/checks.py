"""Any number of checks on a table's rows, in one pass over it."""

import operator
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from urllib.parse import unquote

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from cocluster_spark.errors import InputError
from cocluster_spark.sources.layout import Layout


@dataclass(frozen=True)
class Rows:
    """A table being read. Its frame calls the columns c0, c1 and so on, whatever the user called them."""

    name: str
    frame: DataFrame
    names: Sequence[str]
    layout: Layout | None = None
    is_private: bool = False  # cells may be addresses or cookies, which no message may quote
    found: Collection[str] = field(default=())  # the conditions that some row met

    @property
    def keys(self) -> list[str]:
        """The frame's name for each of `names`."""
        first = int(self.layout is not None and self.layout.has_row_numbers)
        return [f"c{first + index}" for index in range(len(self.names))]

    @property
    def cells(self) -> list[Column]:
        return [F.col(key) for key in self.keys]

    def refuse(self, condition: Column, problem: str, remedy: str, cells: Column | None = None) -> InputError:
        """An error that quotes the first row to meet the condition."""
        shown = F.array(*(cell.cast("string") for cell in self.cells)) if cells is None else cells
        file = F.col("file") if self.layout else F.lit("")
        values, file_name = self.frame.where(condition).select(shown, file).limit(1).collect()[0]
        part = unquote(file_name)
        where = self.name if self.name.endswith((part, file_name)) else f"{self.name} ({part})"
        return InputError(f"{where}: {problem}: [{self._quote(values)}]. {remedy}")

    def _quote(self, values: Sequence[str | None]) -> str:
        cells = [value or "" for value in values[:8]]
        if self.is_private:
            cells = [cell if re.match(r"\d{1,4}[-/]\w{1,3}[-/]\d", cell) else "..." for cell in cells]
        return ", ".join(repr(cell if len(cell) <= 60 else cell[:60] + "...") for cell in cells)


def any_of(conditions: Sequence[Column]) -> Column:
    return reduce(operator.or_, conditions, F.lit(False))


def scan(frame: DataFrame, conditions: Mapping[str, Column]) -> set[str]:
    """The names of the conditions that at least one row meets."""
    bits = [F.when(condition, 1 << bit).otherwise(0) for bit, condition in enumerate(conditions.values())]
    met = frame.select(reduce(operator.add, bits).alias("met")).agg(F.bit_or("met")).collect()[0][0] or 0
    return {name for bit, name in enumerate(conditions) if met >> bit & 1}
