"""The aggregates that a run's report needs beyond its other tables. docs/report.md lists the aspects."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np

from cocluster_spark.blocks.block import Block, Blocks, Sums, pattern
from cocluster_spark.pipeline.lineage import Row
from cocluster_spark.pipeline.problem import Inputs
from cocluster_spark.pipeline.profile_logs import profile_logs
from cocluster_spark.pipeline.results import Results
from cocluster_spark.pipeline.window import Span

GROUP_PAGES = 5
RANKED_PAGES = 20
# Link candidates are pairs of the most visited pages that are seen together often and well above chance,
# with few direct steps between them.
PAIRED_PAGES = 400
MIN_TOGETHER, MIN_LIFT, MAX_STEP_SHARE = 10, 2.0, 0.2
CANDIDATES, CANDIDATES_PER_PAGE = 20, 3


def profile(inputs: Inputs, span: Span, blocks: Blocks, results: Results) -> list[Row]:
    """Rows of `profiles`. COCS and spectral runs on a relation have none, and pay nothing."""
    rows = [*_page_groups(results), *_hubs_and_authorities(inputs, blocks, results)]
    if inputs.logs:
        common = np.argsort(-results.degrees, kind="stable")[:PAIRED_PAGES]
        names = results.pages.take(common).to_pylist()
        counted, steps = profile_logs(inputs.logs, span, inputs.settings, results, names)
        (together,) = blocks.sum(partial(_count_together, results.problem.column_type, common))
        rows += [*counted, *_link_candidates(names, together, blocks.size.rows, steps)]
    return rows


def _page_groups(results: Results) -> Iterator[Row]:
    """The most visited pages of each page cluster, where those are not the co-clusters' own."""
    if results.fitted.paired:
        return
    scores = results.fitted.sides[results.problem.column_type].scores
    by_visits = np.argsort(-results.degrees, kind="stable")
    groups = np.where(scores.any(axis=1), scores.argmax(axis=1), -1)[by_visits]
    for group in range(scores.shape[1]):
        pages = by_visits[groups == group]
        for rank, name in enumerate(results.pages.take(pages[:GROUP_PAGES]).to_pylist(), 1):
            yield {
                "aspect": "page_group",
                "item": name,
                "detail": str(group),
                "count": len(pages),
                "rank": rank,
            }


def _hubs_and_authorities(inputs: Inputs, blocks: Blocks, results: Results) -> Iterator[Row]:
    relation = results.problem.column_type
    pages = results.fitted.sides[relation]
    if pages.hub is None or pages.authority is None:
        return
    views = blocks.sum(partial(_count_views, relation))[0] if inputs.settings.weight == "hits" else None
    popularity = results.degrees if views is None else views
    for aspect, scores in (("hub", pages.hub), ("authority", pages.authority)):
        best = np.argsort(-scores, kind="stable")[:RANKED_PAGES]
        for page in best[scores[best] > 0]:
            yield {
                "aspect": aspect,
                "item": results.pages[page].as_py(),
                "count": int(results.degrees[page]),
                "views": None if views is None else float(views[page]),
                "rank": 1 + int(np.count_nonzero(popularity > popularity[page])),
                "score": float(scores[page]),
            }


def _count_views(relation: str, block: Block) -> Sums:
    matrix = block[relation]
    return (np.bincount(matrix.indices, matrix.data, matrix.shape[1]),)


def _count_together(relation: str, pages: np.ndarray, block: Block) -> Sums:
    seen = pattern(block[relation][:, pages])
    return ((seen.T @ seen).toarray(),)


def _link_candidates(
    names: list[str], together: np.ndarray, total: int, steps: Counter[tuple[str, str]]
) -> Iterator[Row]:
    """together: (pages, pages) rows that saw both. The pairs furthest above chance come first."""
    expected = np.outer(together.diagonal(), together.diagonal()) / total
    first, second = np.nonzero(np.triu((together >= MIN_TOGETHER) & (together >= MIN_LIFT * expected), 1))
    order = np.argsort((expected - together)[first, second], kind="stable")
    listed: Counter[int] = Counter()
    for pair in zip(first[order], second[order], strict=True):
        page, other = (names[each] for each in pair)
        direct = steps[page, other] + steps[other, page]
        if (
            direct > MAX_STEP_SHARE * together[pair]
            or max(listed[each] for each in pair) >= CANDIDATES_PER_PAGE
        ):
            continue
        listed.update(pair)
        rank = listed.total() // 2
        yield {
            "aspect": "link_candidate",
            "item": page,
            "detail": other,
            "count": int(together[pair]),
            "steps": direct,
            "rank": rank,
            "score": together[pair] / expected[pair],
        }
        if rank == CANDIDATES:
            return
