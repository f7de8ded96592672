"""People's visits to the generated site: who comes when, and which pages they see."""

from dataclasses import dataclass

import numpy as np

from cocluster_spark.synthetic.site_map import (
    AUDIENCES,
    BROWSED_BY_ALL,
    CART,
    SEARCH,
    SHARED_PAGES,
    SiteMap,
)

DAY = 86_400
BY_HOUR = np.array([3, 2, 1, 1, 1, 2, 4, 7, 9, 10, 10, 11, 13, 12, 10, 10, 11, 12, 14, 16, 17, 14, 9, 5])
ONE_PAGE_SHARE = 0.35
LONGEST_VISIT = 40  # views, before the checkout
LONGEST_STAY = 900  # seconds on a page: well under the 30 idle minutes that end a session


@dataclass(frozen=True)
class Visits:
    """Visits and their views. Times are seconds from the first midnight."""

    # One value a visit.
    audience: np.ndarray
    visitor: np.ndarray
    first: np.ndarray  # its first view
    length: np.ndarray
    # One value a view, in order within each visit.
    visit: np.ndarray
    page: np.ndarray
    time: np.ndarray


def draw_visits(rng: np.random.Generator, site: SiteMap, sessions: int, days: int) -> Visits:
    is_weekend = np.arange(days) % 7 >= 5
    day = np.sort(choose(rng, np.where(is_weekend, 1.25, 1.0), sessions))
    opening, closing = np.array([audience.shares for audience in AUDIENCES]).T
    shares = opening + (closing - opening) * (day / max(days - 1, 1))[:, None]
    audience = (rng.random((sessions, 1)) > shares.cumsum(axis=1)[:, :-1]).sum(axis=1)

    stays = rng.random(sessions) >= ONE_PAGE_SHARE
    browsed = np.where(stays, np.minimum(1 + rng.geometric(0.2, sessions), LONGEST_VISIT), 1)
    # How far the visit goes through cart, checkout and goal.
    rate = np.array([each.goal_rate for each in AUDIENCES])[audience]
    steps = stays * (rng.random((sessions, 1)) < rate[:, None] * [1.8, 1.3, 1.0]).sum(axis=1)
    length = browsed + steps
    first = np.cumsum(length) - length
    visit = np.repeat(np.arange(sessions), length)
    position = np.arange(len(visit)) - first[visit]

    page = _browse(rng, site, audience[visit], position == 0)
    past_browsing = position - browsed[visit]
    can_search = (position % 2 == 1) & (past_browsing < -1)  # a result always follows
    page[can_search & (rng.random(len(page)) < 0.12)] = SHARED_PAGES.index(SEARCH)
    page = np.where(past_browsing >= 0, SHARED_PAGES.index(CART) + past_browsing, page)

    clock = np.cumsum(np.clip(rng.lognormal(3.6, 0.9, len(page)), 5, LONGEST_STAY).astype(np.int64))
    elapsed = clock - clock[first][visit]
    duration = elapsed[first + length - 1]
    start = day * DAY + choose(rng, BY_HOUR, sessions) * 3600 + rng.integers(3600, size=sessions)
    start = np.minimum(start, days * DAY - 10 - duration)
    visitor = _visitors(rng, audience, start, start + duration)
    return Visits(audience, visitor, first, length, visit, page, start[visit] + elapsed)


def choose(rng: np.random.Generator, weights: np.ndarray, size: int) -> np.ndarray:
    """Indices, drawn in proportion to `weights`."""
    return rng.choice(len(weights), size, p=weights / weights.sum())


def _browse(
    rng: np.random.Generator, site: SiteMap, audience: np.ndarray, is_entry: np.ndarray
) -> np.ndarray:
    """A page for each view: mostly the audience's own, by Zipf's law, some of a neighbour's, a few of any."""
    names = [each.name for each in AUDIENCES]
    neighbour = np.array([names.index(each.also_reads) for each in AUDIENCES])[audience]
    anyone = rng.integers(len(AUDIENCES), size=len(audience))
    owner = np.choose(choose(rng, np.array([0.87, 0.09, 0.04]), len(audience)), [audience, neighbour, anyone])
    page = choose(rng, np.array(list(BROWSED_BY_ALL.values())), len(audience))
    is_shared = rng.random(len(audience)) < np.where(is_entry, 0.3, 0.07)
    for index, pages in enumerate(site.ranges):
        views = np.flatnonzero((owner == index) & ~is_shared)
        page[views] = pages.start + choose(rng, 1 / (np.arange(len(pages)) + 2.0), len(views))
    return page


def _visitors(
    rng: np.random.Generator, audience: np.ndarray, start: np.ndarray, end: np.ndarray
) -> np.ndarray:
    """A visitor for each visit. Some return, always in the same audience and never within an hour."""
    sessions = len(audience)
    pool = 2 * np.bincount(audience)[audience]
    visitor = (pool * rng.random(sessions) ** 1.6).astype(np.int64) * len(AUDIENCES) + audience
    order = np.lexsort((start, visitor))
    # Each visitor gets a stretch of one time line, so that one running maximum serves all.
    offset = visitor[order] * (int(end.max()) + DAY)
    busy_until = np.maximum.accumulate(offset + end[order]) + 3600
    too_soon = order[1:][(offset + start[order])[1:] < busy_until[:-1]]
    visitor[too_soon] = visitor.max() + 1 + np.arange(len(too_soon))
    return np.unique(visitor, return_inverse=True)[1]
