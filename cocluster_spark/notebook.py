"""What lets one notebook run on Databricks, in Jupyter and as a plain Python script."""

import builtins
from collections.abc import Mapping
from typing import Any

from cocluster_spark.session import get_session


class Notebook:
    """Pass the notebook's `globals()`, where Databricks puts `spark`, `dbutils` and its display functions."""

    def __init__(self, scope: Mapping[str, Any]) -> None:
        self._scope = {**vars(builtins), **scope}
        self.spark = self._scope.get("spark") or get_session()

    def parameter(self, name: str, default: str, label: str) -> str:
        """The value of a text widget; without widgets, the default."""
        if "dbutils" not in self._scope:
            return default
        widgets = self._scope["dbutils"].widgets
        widgets.text(name, default, label)
        return widgets.get(name).strip()

    def show(self, value: Any) -> None:
        """Show a run, a report, one of its tables or charts, or a DataFrame."""
        is_frame = hasattr(value, "sparkSession")
        if "displayHTML" in self._scope:
            self._scope["display"](value) if is_frame else self._scope["displayHTML"](value._repr_html_())
        elif is_frame:
            value.show(truncate=False)
        else:
            self._scope.get("display", print)(value)
