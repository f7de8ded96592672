"""The formats that need no settings, as data: format strings in nginx's language, and JSON keys."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from cocluster_spark.errors import InputError
from cocluster_spark.logs.formats import Format, compile_format

COMMON = '$remote_addr $_word $remote_user [$time_local] "$request" $status $body_bytes_sent'
COMBINED = COMMON + ' "$http_referer" "$http_user_agent"'
FORWARDED = COMBINED + ' "$http_x_forwarded_for"'
TRAEFIK_END = ' $_number "$_" $_ ${_number}ms'
HAPROXY = '$_endpoint [$time_iso8601] $_word $_word $_word $status $bytes_sent $_ "$request"'
ELB = '$time_iso8601 $_word $_endpoint $_word $_ $_ $_ $status $_ $_ $bytes_sent "$request"'

# What people put before Common and Combined lines.
PREFIXES = (
    *("", "$_vhost ", '"$http_x_forwarded_for" ', "$http_x_forwarded_for "),
    *('$host "$http_x_forwarded_for" ', "$host $http_x_forwarded_for "),
)

# Tried in this order: first for a line that ends with its format, then for one that has further fields.
FORMATS = [
    ("combined", COMBINED),
    ("common", COMMON),
    ("combined", FORWARDED),
    ("ingress-nginx", COMBINED + " $_number $_word [$_] [$_] $upstream_addr"),
    ("traefik", COMBINED + TRAEFIK_END),
    ("traefik", COMMON + ' - "$http_user_agent"' + TRAEFIK_END),
    ("alb", "$_word " + ELB + ' "$http_user_agent"'),
    ("elb", ELB + ' "$http_user_agent"'),
    ("elb", ELB),
    ("haproxy", HAPROXY),
    ("haproxy", "$_]: " + HAPROXY),
    *(
        ("vhost" if "host" in prefix else name, prefix + line)
        for prefix in PREFIXES[1:]
        for name, line in (("combined", FORWARDED), ("combined", COMBINED), ("common", COMMON))
    ),
]

# For each role its keys, best first: those of Caddy, Traefik and Cloudflare, then the usual ones for nginx.
JSON_KEYS = {
    "time": "ts EdgeStartTimestamp time_iso8601 time_local @timestamp timestamp time date msec StartUTC",
    "client": "request.client_ip request.remote_ip request.remote_addr ClientHost ClientAddr ClientIP "
    "remote_addr remote_ip client_ip ip",
    "forwarded": "request.headers.Cf-Connecting-Ip request.headers.X-Forwarded-For request_X-Forwarded-For "
    "http_cf_connecting_ip http_x_forwarded_for x_forwarded_for x_forward_for forwarded_for xff",
    "user": "user_id ClientUsername remote_user user",
    "cookies": "request.headers.Cookie request_Cookie http_cookie",
    "agent": "request.headers.User-Agent request_User-Agent ClientRequestUserAgent http_user_agent "
    "user_agent useragent agent",
    "referrer": "request.headers.Referer request_Referer ClientRequestReferer http_referer http_referrer "
    "referer referrer",
    "request": "request",
    "method": "request.method RequestMethod ClientRequestMethod request_method method",
    "host": "request.host RequestHost ClientRequestHost http_host vhost host server_name",
    "target": "request.uri RequestPath ClientRequestURI ClientRequestPath request_uri url uri path",
    "query": "args query_string request_query",
    "status": "DownstreamStatus EdgeResponseStatus status status_code response_status",
    "bytes": "size DownstreamContentSize EdgeResponseBytes body_bytes_sent bytes_sent bytes length",
    "content_type": "resp_headers.Content-Type downstream_Content-Type EdgeResponseContentType "
    "sent_http_content_type",
}

NAMES = {name: {name} for name, _ in FORMATS} | {
    **{name: {"common", "combined"} for name in ("common", "combined", "apache", "nginx")},
    **{name: {"w3c"} for name in ("w3c", "iis", "cloudfront")},
    **{name: {"json"} for name in ("json", "caddy", "cloudflare")},
    "traefik": {"traefik", "json"},
    "auto": {*(name for name, _ in FORMATS), "w3c", "json"},
}


@dataclass(frozen=True)
class Candidates:
    """What a line may be. Each attempt is a format, and whether further fields may follow it."""

    attempts: list[tuple[Format, bool]]
    takes_w3c: bool
    takes_json: bool


@lru_cache(maxsize=16)
def candidates(choices: Sequence[str], cookie: str | None = None) -> Candidates:
    """`choices` are names of built-in formats, or format strings."""
    names: set[str] = set()
    formats = []
    for choice in choices:
        if "%" in choice or "$" in choice:
            formats.append(compile_format("custom", choice, cookie))
        elif choice.lower() in NAMES:
            names |= NAMES[choice.lower()]
        else:
            nearest = difflib.get_close_matches(choice.lower(), NAMES, n=1)
            raise InputError(
                f"There is no format {choice!r}. {f'Did you mean {nearest[0]}? ' if nearest else ''}Give one of "
                f"{', '.join(sorted(NAMES))}, or the server's own format string in single quotes."
            )
    formats += [compile_format(name, text) for name, text in FORMATS if name in names]
    # The more fields a format knows, the sooner it gets a line with unknown ones.
    longest_first = sorted(formats, key=lambda known: (-len(known.roles), -len(known.steps)))
    attempts = [(known, False) for known in formats] + [(known, True) for known in longest_first]
    return Candidates(attempts, "w3c" in names, "json" in names)
