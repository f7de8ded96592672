"""A short label for a co-cluster, from the names of the pages that characterise it."""

import re
from collections import Counter
from collections.abc import Sequence

# A folder, or the listed names, must account for this share of the pages' weight.
MOST = 0.7
MAX_NAMES = 3
MAX_LENGTH = 60


def label_pages(pages: Sequence[str], weights: Sequence[float]) -> str:
    """The deepest folder that holds most of the weight, with its heaviest parts: `/docs: api, install`."""
    if not pages:
        return "(empty)"
    paths = [(_steps(page), weight) for page, weight in zip(pages, weights, strict=True)]
    enough, folder = MOST * sum(weights), ""
    while True:
        parts: Counter[str] = Counter()
        for steps, weight in paths:
            parts[steps[0] if steps else ""] += weight  # type: ignore[assignment]
        heaviest, weight = parts.most_common(1)[0]
        if not heaviest or weight < enough:
            break
        folder += heaviest
        paths = [(steps[1:], weight) for steps, weight in paths if steps[:1] == [heaviest]]

    names: list[str] = []
    for part, weight in parts.most_common(MAX_NAMES):
        inside = [steps for steps, _ in paths if steps[:1] == [part]]
        name = "".join(inside[0]) if len(inside) == 1 else part
        name = name.lstrip("/?") if folder else name
        if names and len(folder + ", ".join([*names, name])) > MAX_LENGTH:
            break
        names += [name] if name else []
        enough -= weight
        if enough <= 0:
            break
    label = ": ".join(filter(None, [folder, ", ".join(names)])) or "(unnamed)"
    return label if len(label) <= 2 * MAX_LENGTH else label[: 2 * MAX_LENGTH - 1] + "…"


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
