"""Numbers and nouns as the report writes them."""

import re

MAX_SHOWN = 160


def plural(noun: str) -> str:
    return re.sub(r"(?<=[^aeiou])y$", "ie", noun.replace("_", " ")).removesuffix("s") + "s"


def count(value: float) -> str:
    return f"{value:,.0f}"


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def ratio(value: float) -> str:
    return f"{value:,.{0 if value >= 9.95 else 1}f}\N{MULTIPLICATION SIGN}"


def clipped(text: str) -> str:
    """Long names keep both ends, since URLs tend to differ at the last."""
    half = MAX_SHOWN // 2
    return text if len(text) <= MAX_SHOWN else f"{text[:half]}…{text[-half:]}"


def share_of(part: float, whole: float) -> float:
    return part / whole if whole else 0.0
