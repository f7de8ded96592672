"""A table of the report: the same rows on the page, in a notebook, as CSV and in pandas."""

import base64
import csv
import io
import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from markupsafe import Markup

from cocluster_spark.report.markup import cocluster_link, for_notebook, render

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]
Kind = Literal["text", "page", "pages", "cocluster", "count", "percent", "ratio", "score", "bar"]
# Where a spreadsheet would start a formula, also one that splits lines at semicolons or tabs.
FORMULA = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[ \"]*[=+\-@])|^(?=[\t\r\n])")


class Column(NamedTuple):
    """A `bar` shows a share, over the bar of the share that `against` names."""

    key: str
    heading: str
    kind: Kind = "text"
    against: str | None = None

    @property
    def is_number(self) -> bool:
        return self.kind not in ("text", "page", "pages")


@dataclass(frozen=True)
class Table:
    """`rows` hold exact values, and may have more keys than `columns` shows. `footer` rows are never sorted."""

    name: str
    title: str
    columns: list[Column]
    rows: list[Row]
    note: str = ""
    footer: int = 0

    def of(self, cocluster: int) -> "Table":
        """The rows of one co-cluster."""
        return replace(
            self,
            name=f"{self.name}-{cocluster}",
            columns=[column for column in self.columns if column.kind != "cocluster"],
            rows=[row for row in self.rows if row["cocluster"] == cocluster],
            footer=0,
        )

    def to_pandas(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.rows, columns=self._keys()).convert_dtypes()

    def to_csv(self) -> str:
        """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
        text, keys = io.StringIO(), self._keys()
        csv.writer(text).writerows([keys, *([_cell(row[key]) for key in keys] for row in self.rows)])
        return text.getvalue()

    def download(self) -> str:
        """The CSV as a link's target. Excel needs the byte-order mark to read UTF-8."""
        return "data:text/csv;base64," + base64.b64encode(self.to_csv().encode("utf-8-sig")).decode()

    def _keys(self) -> list[str]:
        return list(self.rows[0]) if self.rows else [column.key for column in self.columns]

    def __html__(self) -> Markup:
        longest = {
            column.key: max(
                (row[key] or 0 for row in self.rows for key in (column.key, column.against) if key), default=0
            )
            for column in self.columns
            if column.kind == "bar"
        }
        return render("table.html", table=self, longest=longest, link=cocluster_link)

    def _repr_html_(self) -> str:
        return for_notebook(self.__html__())

    def __str__(self) -> str:
        return f"{self.title}\n{self.to_pandas().to_string(index=False, max_rows=60, max_colwidth=60)}"

    def __repr__(self) -> str:
        return f"<Table {self.name}: {len(self.rows):,} rows>"


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        value = " | ".join(value)
    if isinstance(value, float):
        return round(value, 6)
    return FORMULA.sub("'", value) if isinstance(value, str) else value
