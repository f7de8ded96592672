"""Users' names and values as Spark SQL."""

from collections.abc import Collection
from datetime import date


def text_literal(text: str) -> str:
    """Any text as a SQL value. In hexadecimal it can be nothing but text."""
    return f"CAST(X'{text.encode().hex()}' AS STRING)"


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def on_dates(dates: Collection[date]) -> str:
    return "date IN ({})".format(", ".join(f"DATE'{day}'" for day in sorted(dates)))
