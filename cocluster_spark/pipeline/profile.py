"""The aggregates that a run's report needs beyond its other tables. docs/report.md lists the aspects."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from cocluster_spark.blocks.block import Block, Blocks, Sums, pattern, total
from cocluster_spark.models.fitted import RowModel
from cocluster_spark.models.svd import column_sums
from cocluster_spark.pipeline.lineage import Row
from cocluster_spark.pipeline.problem import Inputs
from cocluster_spark.pipeline.profile_logs import profile_logs
from cocluster_spark.pipeline.results import Results
from cocluster_spark.pipeline.window import Span
from cocluster_spark.report.goals import GATHERS, goal_pages

GROUP_PAGES = 5
RANKED_PAGES = 20
# Link candidates are pairs of the most visited pages that are seen together often and well above chance,
# with few direct steps between them.
PAIRED_PAGES = 400
MIN_TOGETHER, MIN_LIFT, MAX_STEP_SHARE = 20, 2.0, 0.1
# A page that is hardly ever seen without the other is a stage of one flow, such as a checkout.
MAX_OVERLAP = 0.8
CANDIDATES, CANDIDATES_PER_PAGE = 12, 2


def profile(inputs: Inputs, span: Span, blocks: Blocks, results: Results) -> list[Row]:
    """Rows of `profiles`. A relation under COCS or spectral needs none, unless a goal is regrouped."""
    rows = [*_page_groups(results), *_hubs_and_authorities(inputs, blocks, results)]
    if inputs.settings.method == "cocs":  # the other methods name no next best cluster
        rows += _regrouped_goals(blocks, results, inputs.settings.goals)
    if inputs.logs:
        common = np.argsort(-results.degrees, kind="stable")[:PAIRED_PAGES]
        names = results.pages.take(common)
        counted, steps = profile_logs(inputs.logs, span, inputs.settings, results, names)
        (together,) = blocks.sum(partial(_count_together, results.problem.column_type, common))
        rows += [*counted, *_link_candidates(names.to_pylist(), together, blocks.size.rows, steps)]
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
    views = column_sums(blocks, relation) if inputs.settings.weight == "hits" else None
    popularity = results.degrees if views is None else views
    # Without links among the pages the two scores are the same.
    hubs = {} if np.allclose(pages.hub, pages.authority, atol=0) else {"hub": pages.hub}
    for aspect, scores in {**hubs, "authority": pages.authority}.items():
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


def _regrouped_goals(blocks: Blocks, results: Results, goals: Sequence[str]) -> Iterator[Row]:
    """A co-cluster that gathers a goal takes the successes from all others. Count them as if it were not there."""
    usage, relation = results.usage, results.problem.column_type
    for page in goal_pages(results.pages, goals):
        gathers = results.core[page] & (usage.seen[page] >= GATHERS * usage.sizes)
        if gathers.any() and not gathers.all():
            reached, sizes = blocks.sum(
                partial(_count_without, relation, results.fitted.model, gathers, page)
            )
            for cluster in np.flatnonzero(sizes):
                yield {
                    "aspect": "regrouped_goal",
                    "cocluster": results.lineage.ids[cluster],
                    "item": results.pages[page].as_py(),
                    "count": int(reached[cluster]),
                    "site_count": int(sizes[cluster]),
                }


def _count_without(relation: str, model: RowModel, dropped: np.ndarray, page: int, block: Block) -> Sums:
    def count(piece: Block) -> Sums:
        scores = model.place(piece).scores * ~dropped
        best, placed, reached = (
            scores.argmax(axis=1),
            scores.any(axis=1),
            piece[relation][:, page].getnnz(axis=1),
        )
        return np.bincount(best, placed * reached, model.k), np.bincount(best, placed, model.k)

    return total(map(count, block.pieces(model.k)))


def _count_together(relation: str, pages: np.ndarray, block: Block) -> Sums:
    seen = pattern(block[relation][:, pages])
    return ((seen.T @ seen).toarray(),)


def _link_candidates(
    names: list[str], together: np.ndarray, rows: int, steps: Counter[tuple[str, str]]
) -> Iterator[Row]:
    """together: (pages, pages) rows that saw both. The pairs furthest above chance come first."""
    expected = np.outer(together.diagonal(), together.diagonal()) / rows
    rarer = np.minimum.outer(together.diagonal(), together.diagonal())
    often = (together >= MIN_TOGETHER) & (together >= MIN_LIFT * expected) & (together <= MAX_OVERLAP * rarer)
    first, second = np.nonzero(np.triu(often, 1))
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
