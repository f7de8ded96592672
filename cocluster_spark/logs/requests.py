"""Fields to rows of `requests`: who asked for which page, with nothing left that names a person."""

import re
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from cocluster_spark.config.ingest import IngestSettings
from cocluster_spark.logs import columns
from cocluster_spark.logs.agents import Agents
from cocluster_spark.logs.clients import Clients, Hasher
from cocluster_spark.logs.columns import Text, per_distinct
from cocluster_spark.logs.parse import Fields
from cocluster_spark.logs.urls import Urls


@lru_cache(maxsize=2)
def rules_for(settings: IngestSettings) -> tuple[Urls, Agents, Clients]:
    """Kept for the life of a Python worker, with all that they remember."""
    return Urls(settings), Agents(settings.bots), Clients(settings.trusted_proxies)


def client_addresses(fields: Fields, settings: IngestSettings) -> Text:
    _, _, clients = rules_for(settings)
    return per_distinct(clients.address, fields.text["forwarded"], fields.text["client"])[0]


def to_requests(
    fields: Fields, addresses: Text, settings: IngestSettings, hasher: Hasher
) -> dict[str, pa.Array]:
    """The columns of `requests`, but for those that tell where a row came from."""
    urls, agents, _ = rules_for(settings)
    text = fields.text
    target = urls.split(text["target"], text["query"])
    host, path, page, search, *by_url = per_distinct(
        urls.request, text["host"], *target, text["content_type"]
    )
    host = columns.recoded(host, host.dictionary)
    referrer, referrer_page = per_distinct(urls.referral, host, *urls.split(text["referrer"]))
    agent, why_bot = agents.describe(text["agent"])
    status = fields.numbers["status"].cast(pa.int32())
    statuses = status.fill_null(200).cast(pa.string()).dictionary_encode()
    by_url = [columns.recoded(column, column.dictionary) for column in by_url]
    why_bot = columns.recoded(why_bot, why_bot.dictionary)
    kind, reason = per_distinct(_classify, why_bot, text["method"], statuses, *by_url)
    visitor_id, client_id = _visitors(fields, addresses, settings, hasher)
    return {
        "time": fields.time,
        "visitor_id": visitor_id,
        "method": per_distinct(_method, text["method"])[0],
        "host": _or_null(host),
        "path": path,
        "page": page,
        "status": status,
        "bytes": fields.numbers["bytes"],
        "referrer": referrer,
        "referrer_page": referrer_page,
        "search": search,
        "agent": agent,
        "kind": kind,
        "reason": reason,
        "client_id": client_id,
        "session_id": _or_null(text["session"]),
        "date": fields.time.cast(pa.timestamp("us")).cast(pa.date32(), safe=False),
    }


def _classify(why_bot: str, method: str, status: str, kind: str, reason: str) -> tuple[str, str | None]:
    """`kind` and `reason` are what the URL alone suggests. A log without methods or statuses is believed."""
    code = int(status)
    if why_bot or kind == "bot":
        return "bot", why_bot or reason
    if code >= 400:
        return "error", "client error" if code < 500 else "server error"
    if code >= 300 and code != 304:
        return "redirect", "status"
    if kind != "page":
        return kind, reason
    if method not in {"GET", ""}:
        return "other", "method"
    return ("page", None) if code >= 200 and code != 204 else ("other", "no content")


def _method(text: str) -> tuple[str | None]:
    return (text if re.fullmatch(r"[A-Za-z_-]{1,20}", text) else None,)


def _visitors(fields: Fields, addresses: Text, settings: IngestSettings, hasher: Hasher) -> tuple[Text, Text]:
    """visitor_id and client_id. The second is set only where it can lead from a first view to its cookie."""
    text, nothing = fields.text, columns.constant(None, len(addresses))
    if settings.events:
        return addresses if settings.events.keep_visitor_ids else per_distinct(hasher, addresses)[0], nothing
    (client,) = per_distinct(hasher, addresses, *([] if settings.visitor == "address" else [text["agent"]]))
    if not settings.has_named_visitors:
        return client, nothing
    name = text["user"]
    if settings.visitor != "user":
        pattern = rf"(?:^|[; ]){re.escape(settings.visitor.removeprefix('cookie:'))}=(?P<value>[^; ]*)"
        name = columns.either(text["cookie"], columns.extract(text["cookies"], pattern)["value"])
    (named,) = per_distinct(lambda value: hasher("", "", value) if value.strip('"') else (None,), name)
    return columns.either(named, client), client


def _or_null(column: Text) -> Text:
    values = column.dictionary
    return columns.coded(column.indices, pc.if_else(pc.equal(values, ""), None, values))
