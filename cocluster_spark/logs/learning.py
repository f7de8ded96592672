"""What a first load learns from a sample: the site's own hosts, and the query parameters that name content."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from cocluster_spark.config.ingest import IngestSettings
from cocluster_spark.logs import columns
from cocluster_spark.logs.clients import Hasher
from cocluster_spark.logs.files import LogFile
from cocluster_spark.logs.parse import Chunk, Fields, Lines
from cocluster_spark.logs.requests import client_addresses, rules_for, to_requests
from cocluster_spark.logs.survey import Survey
from cocluster_spark.logs.urls import Urls, host_name, parameters, split_origin, split_query

SAMPLE_BYTES, SAMPLE_FILES = 24 << 20, 512
HOST_SAMPLE = 20_000

SHARED_VALUES, VISITORS_PER_VALUE = 5, 3
NEVER_CONTENT = re.compile(
    # Tracking
    r"utm_.*|.*clid|.*braid|mc_.*|pk_.*|mtm_.*|_.*|hsa_.*|gad_.*|ga_.*|trk.*|.*track.*|aff.*|.*campaign.*|cmp.*"
    r"|ref|ref_.*|refer.*|src|source|medium|from|via|spm|igshid|srsltid|mkt_tok|promo.*|coupon.*|ad_?id|variant"
    # Search
    r"|q|s|k|kw|qs|.*query.*|.*search.*|.*keyword.*|terms?|text|find|highlight"
    # Credentials, and what names a person
    r"|.*token.*|.*sess.*|sid|cfid|.*passw.*|pass|pwd?|.*secret.*|.*auth(?!or$).*|.*key|.*sig|signature|code|state"
    r"|nonce|.*csrf.*|jwt|otp|hash|ticket|.*e?mail.*|.*user.*|uid|login|phone|ip|account.*|customer.*|order.*"
    # The same content shown another way, or a place to go on to
    r"|sort.*|dir|lang.*|locale|hl|currency|limit|per_?page|page_?size|size|width|height|w|h|print|theme|filter.*"
    r"|ver|version|rev|cb|ts|time|timestamp|ra?nd|random|.*cache.*|callback|redirect.*|return.*|next|continue|url"
)
PAGING = re.compile(r"page|paged|pg|page_?(?:no|num|number|index)|start|offset|skip")
PLAIN_NAME = re.compile(r"[\w.\[\]-]{1,40}")


class Hit(NamedTuple):
    visitor: str
    is_view: bool
    path: str
    query: str
    referrer: str


def sample_sizes(files: Sequence[LogFile]) -> dict[str, int]:
    """How many bytes to take from the start of which files."""
    chosen = files[:: -(-len(files) // SAMPLE_FILES)] if files else []
    return {file.name: SAMPLE_BYTES // len(chosen) for file in chosen}


def sample_chunks(surveys: Sequence[Survey]) -> list[Chunk]:
    """Each sample once, numbered by its survey."""
    numbers = {
        survey.sample: number for number, survey in reversed(list(enumerate(surveys))) if survey.sample
    }
    return [Chunk(number, 1, "", text.removesuffix(b"\n") + b"\n") for text, number in numbers.items()]


def learn_from_logs(surveys: Sequence[Survey], settings: IngestSettings) -> IngestSettings:
    return learn((fields for *_, fields in Lines(sample_chunks(surveys), settings).requests()), settings)


def learn(sample: Iterable[Fields], settings: IngestSettings) -> IngestSettings:
    """The settings, with whatever they leave open filled in."""
    hits = [hit for fields in sample for hit in _hits(fields, settings)]
    urls, _, _ = rules_for(settings)
    learned = {
        "site_hosts": lambda: _site_hosts(hits[:HOST_SAMPLE], urls),
        "content_parameters": lambda: _content_parameters([hit for hit in hits if hit.is_view], urls),
    }
    return settings.model_copy(
        update={name: tuple(find()) for name, find in learned.items() if getattr(settings, name) is None}
    )


def _hits(fields: Fields, settings: IngestSettings) -> Iterable[Hit]:
    """People's requests, as far as they can teach anything."""
    base, query = split_query(fields.text["target"])
    query = columns.either(query, fields.text["query"])
    referrer, _ = split_query(fields.text["referrer"])
    has_query = columns.where(query, lambda queries: pc.match_substring(queries, "="))
    if not has_query.any() and columns.is_empty(referrer).all():
        return []
    rows = to_requests(fields, client_addresses(fields, settings), settings, Hasher(""))
    is_view = columns.where(rows["kind"], lambda kinds: pc.equal(kinds, "page"))
    kept = np.flatnonzero(is_view | columns.where(rows["kind"], lambda kinds: pc.equal(kinds, "asset")))
    visitors, *texts = (
        columns.values(column, kept) for column in (rows["visitor_id"], base, query, referrer)
    )
    return map(Hit, visitors, is_view[kept].tolist(), *texts)


def _tidy_paths(urls: Urls, texts: Iterable[str]) -> dict[str, str]:
    return {text: urls.tidy(split_origin(text)[1]) for text in set(texts)}


def _site_hosts(hits: Sequence[Hit], urls: Urls) -> list[str]:
    """A host is the site's when the pages that it refers from are mostly pages that the visitor got from us."""
    paths = _tidy_paths(urls, [*(hit.path for hit in hits if hit.is_view), *(hit.referrer for hit in hits)])
    hosts = {referrer: host_name(split_origin(referrer)[0]) for referrer in {hit.referrer for hit in hits}}
    viewed = {(hit.visitor, paths[hit.path]) for hit in hits if hit.is_view}
    referrals = {(hit.visitor, hit.referrer, hit.is_view) for hit in hits if hosts[hit.referrer]}
    votes: Counter[str] = Counter()
    for visitor, referrer, is_view in referrals:
        if (visitor, paths[referrer]) not in viewed:
            votes[hosts[referrer]] -= 1
        elif paths[referrer] != "/" or not is_view:  # A search engine's front page is also "/".
            votes[hosts[referrer]] += 3
    return sorted(host for host, vote in votes.items() if vote > 0)


def _content_parameters(views: Sequence[Hit], urls: Urls) -> list[str]:
    if not any(view.query for view in views):
        return []
    paths = _tidy_paths(urls, (view.path for view in views))
    path_views = Counter(paths[view.path] for view in views)
    uses: dict[tuple[str, str], list[tuple[Hit, str]]] = defaultdict(list)
    for view in views:
        for name, value in parameters(view.query).items() if view.query else ():
            uses[paths[view.path], name].append((view, value))
    spread = Counter(name for _, name in uses)
    return sorted(
        f"{path}?{name}"
        for (path, name), seen in uses.items()
        if PLAIN_NAME.fullmatch(name)
        and not NEVER_CONTENT.fullmatch(name)
        and name != urls.search
        # A parameter that turns up all over the site decorates links, unless a path hardly goes without it.
        and len(seen) >= path_views[path] * (0.1 if spread[name] <= 10 else 0.8)
        and _names_content(name, seen)
    )


def _names_content(name: str, seen: Sequence[tuple[Hit, str]]) -> bool:
    """Many values, each shared by several visitors, and not a fact about the visitor, such as a screen size."""
    visitors_of, values_of, queries_of = defaultdict(set), defaultdict(set), defaultdict(set)
    for view, value in seen:
        visitors_of[value].add(view.visitor)
        values_of[view.visitor].add(value)
        queries_of[view.visitor].add(view.query)
    shared = [value for value, visitors in visitors_of.items() if len(visitors) >= VISITORS_PER_VALUE]
    if len(shared) < SHARED_VALUES or any("@" in value or "://" in value for value in shared):
        return False
    if PAGING.fullmatch(name) and all(value.isdigit() and int(value[:9]) <= 1000 for value in shared):
        return False
    sizes = [len(visitors) for visitors in visitors_of.values()]
    roamers = [visitor for visitor, queries in queries_of.items() if len(queries) > 1]
    changers = sum(len(values_of[visitor]) > 1 for visitor in roamers)
    return sum(size for size in sizes if size > 1) >= sum(sizes) / 4 and (
        len(roamers) < 10 or changers >= len(roamers) / 5
    )
