"""A short label for a co-cluster, from the names of the pages that characterise it."""

import re
from collections import Counter
from collections.abc import Sequence

# A folder, or the listed names, must account for this share of the pages' weight.
MOST = 0.7
MAX_NAMES = 3
MAX_LENGTH = 60

# Each page as its steps, with its weight.
Paths = list[tuple[list[str], float]]


def label_pages(pages: Sequence[str], weights: Sequence[float]) -> str:
    """The deepest folder that holds most of the weight, with its heaviest parts: `/docs: api, install`."""
    if not pages:
        return "(empty)"
    folder, paths = _descend([(_steps(page), weight) for page, weight in zip(pages, weights, strict=True)])
    missing = MOST * _weight(paths)
    names: list[str] = []
    for step, inside in _parts(paths)[:MAX_NAMES]:
        name = step + _descend(inside)[0]
        name = name.lstrip("/?") if folder else name
        if names and len(folder + ", ".join([*names, name])) > MAX_LENGTH:
            break
        names += [name] if name else []
        missing -= _weight(inside)
        if missing <= 0:
            break
    label = ": ".join(filter(None, [folder, ", ".join(names)])) or "(unnamed)"
    return label if len(label) <= 2 * MAX_LENGTH else label[: 2 * MAX_LENGTH - 1] + "…"


def _descend(paths: Paths) -> tuple[str, Paths]:
    """The longest start that most of the weight shares, and what follows it."""
    folder, enough = "", MOST * _weight(paths)
    while True:
        step, inside = _parts(paths)[0]
        if not step or _weight(inside) < enough:
            return folder, paths
        folder, paths = folder + step, inside


def _parts(paths: Paths) -> list[tuple[str, Paths]]:
    """Each first step with what follows it, the heaviest first. A path that ends here has the step ""."""
    parts: dict[str, Paths] = {}
    for steps, weight in paths:
        parts.setdefault(steps[0] if steps else "", []).append((steps[1:], weight))
    return sorted(parts.items(), key=lambda part: -_weight(part[1]))


def _weight(paths: Paths) -> float:
    return sum(weight for _, weight in paths)


def _steps(page: str) -> list[str]:
    """`/a/b?c` as `/a`, `/b`, `?c`. A URL's scheme stays with its host."""
    return re.findall(r"^\w+://[^/?]*|[/?][^/?]*|[^/?]+", page)


def make_distinct(labels: Sequence[str]) -> list[str]:
    """Number the repeats of a label."""
    seen: Counter[str] = Counter()
    distinct = []
    for label in labels:
        seen[label] += 1
        distinct.append(label if seen[label] == 1 else f"{label} ({seen[label]})")
    return distinct
