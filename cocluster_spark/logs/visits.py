"""The rules of a session, applied to all the page views of some visitors. Times are in microseconds."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cocluster_spark.logs import columns
from cocluster_spark.logs.times import SECOND
from cocluster_spark.store.log_tables import SESSION_PAGES, SESSIONS

Array = np.ndarray

HOUR = 3600 * SECOND
DAY = 24 * HOUR

ENDLESS = 12 * HOUR
ROBOTS_MEMORY = DAY  # RFC 9309: a crawler should fetch robots.txt again after 24 hours.
RATE_VIEWS, RATE_SECONDS = 20, 2
MONITOR_VIEWS, MONITOR_SESSIONS = 60, 12
LONE_VIEW_SECONDS = 30
AUTOMATED_PAGES = 50
REASONS = [None, "robots.txt", "monitor", "rate", "endless"]

# Logs count in seconds. Ties are broken by content, so that the order of files and lines cannot matter.
ORDER = ["owner", "at", "is_view", "is_internal", "page", "source", "visitor_id"]


@dataclass(frozen=True)
class Rules:
    """Without a `gap`, each unit is one session that the user's own table has named."""

    gap: int | None
    max_views: int


def sessions_of(rows: pa.Table, rules: Rules) -> tuple[pa.RecordBatch, pa.RecordBatch]:
    """Rows of `sessions` and of `session_pages`.

    `rows` are page views and fetches of robots.txt: `unit` (a visitor or a named session) and the rest of ORDER.
    """
    rows = rows.append_column("owner", _coded(rows["unit"]).indices)
    order = pc.sort_indices(rows, [(name, "ascending") for name in ORDER]).to_numpy()
    owner, at, is_view = (rows[name].to_numpy()[order] for name in ("owner", "at", "is_view"))
    knows_robots = _knows_robots(owner, at, is_view, rules.gap or 0)[is_view]
    order, owner, at = order[is_view], owner[is_view], at[is_view]
    names = _coded(rows["page"].fill_null(""))
    page = names.indices.to_numpy()[order]

    opens = np.diff(owner, prepend=-1) != 0
    if rules.gap is not None:
        opens[1:] |= np.diff(at) > rules.gap
    first, session = np.flatnonzero(opens), np.cumsum(opens) - 1
    views = np.bincount(session)
    last = first + views - 1

    day = at[first] // DAY
    is_one_page = np.bincount(session, page != page[first][session]) == 0
    alike = _group_sizes(owner[first], day, np.where(is_one_page, page[first], -1))
    # A table's own sessions may rightly span days, and its times may be no finer than days.
    length, is_timed = at[last] - at[first], rules.gap is not None
    signs = [
        np.bincount(session, knows_robots) > 0,
        is_one_page & ((views >= MONITOR_VIEWS) | (alike >= MONITOR_SESSIONS)),
        is_timed & (views >= RATE_VIEWS) & (length < views * RATE_SECONDS * SECOND),
        (views > rules.max_views) | (is_timed & (length > ENDLESS)),
    ]
    reason = np.select(signs, range(1, len(REASONS)), 0)

    shown = np.where(reason > 0, np.minimum(views, AUTOMATED_PAGES), views)
    is_shown = np.arange(len(at)) - first[session] < shown[session]
    unit, visitor_id, source = (_taken(rows[name], order[first]) for name in ("unit", "visitor_id", "source"))
    seconds = pa.array(at[first] // SECOND).cast(pa.string())
    shared = {
        "session_id": pc.binary_join_element_wise(unit, seconds, "-") if is_timed else unit,
        "visitor_id": visitor_id,
        "start": pa.array(at[first]),
        "date": pa.array(day.astype(np.int32)),
    }
    sessions = shared | {
        "end": pa.array(at[last]),
        "views": pa.array(views),
        "entry_page": names.dictionary.take(page[first]),
        "exit_page": names.dictionary.take(page[last]),
        "is_automated": pa.array(reason > 0),
        "reason": pa.array(REASONS).take(reason),
        "source": source,
        "pages": pa.ListArray.from_arrays(np.cumsum([0, *shown]), names.dictionary.take(page[is_shown])),
    }

    is_person = reason[session] == 0
    size = max(len(names.dictionary), 1)
    cells, cell, hits = np.unique((session * size + page)[is_person], return_inverse=True, return_counts=True)
    session_pages = {name: column.take(cells // size) for name, column in shared.items()} | {
        "page": names.dictionary.take(cells % size),
        "hits": pa.array(hits),
        "seconds": pa.array(np.bincount(cell, _dwell(at, session, last, views)[is_person]) / SECOND),
    }
    return columns.plain(sessions, SESSIONS.schema), columns.plain(session_pages, SESSION_PAGES.schema)


def _coded(column: pa.ChunkedArray) -> pa.DictionaryArray:
    return column.combine_chunks().dictionary_encode()


def _taken(column: pa.ChunkedArray, rows: Array) -> pa.Array:
    return column.take(rows).combine_chunks()


def _knows_robots(owner: Array, at: Array, is_view: Array, gap: int) -> Array:
    """Whether the owner fetched robots.txt within the day before each row, or does so right after it."""
    latest = np.maximum.accumulate(np.where(is_view, 0, np.arange(len(at))))
    knows = ~is_view[latest] & (owner[latest] == owner) & (at - at[latest] <= ROBOTS_MEMORY)
    knows[:-1] |= ~is_view[1:] & (np.diff(owner) == 0) & (np.diff(at) <= gap)
    return knows


def _group_sizes(*keys: Array) -> Array:
    """For each row, how many rows have the same keys."""
    order = np.lexsort(keys)
    group = np.cumsum(np.any([np.diff(key[order], prepend=-2) != 0 for key in keys], axis=0))
    sizes = np.empty_like(group)
    sizes[order] = np.bincount(group)[group]
    return sizes


def _dwell(at: Array, session: Array, last: Array, views: Array) -> Array:
    """The time until the next view, at least a second. An exit view gets the mean of its session's others."""
    dwell = np.maximum(np.diff(at, append=0), SECOND)
    dwell[last] = 0
    mean = np.bincount(session, dwell) // np.maximum(views - 1, 1)
    dwell[last] = np.where(views > 1, mean, LONE_VIEW_SECONDS * SECOND)
    return dwell
