"""Apache LogFormat strings, nginx log_format strings and W3C #Fields lines, compiled for the scanner."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from cocluster_spark.errors import InputError
from cocluster_spark.logs import scanner as s
from cocluster_spark.logs.times import spelled_out


@dataclass(frozen=True)
class Field:
    """`role` is what the field means to us. Of several in one role, that with the lowest `rank` is read.

    An endpoint is an address that always has a port. A target is a path or URL, with any query.
    """

    role: str | None = None
    kind: int = s.TEXT
    rank: int = 0
    spaces: int = 0
    time_pattern: str | None = None


def _table(fields: dict[str, Field]) -> dict[str, Field]:
    return {name: field for names, field in fields.items() for name in names.split()}


# nginx's variables. Apache's directives and W3C's field names are translated to them.
VARIABLES = _table(
    {
        "remote_addr": Field("client", s.LIST),
        "realip_remote_addr": Field("client", s.LIST, 1),
        "http_cf_connecting_ip http_true_client_ip": Field("forwarded", s.LIST),
        "http_x_forwarded_for proxy_add_x_forwarded_for": Field("forwarded", s.LIST, 1),
        "http_x_real_ip proxy_protocol_addr": Field("forwarded", s.LIST, 2),
        "remote_user": Field("user", s.USER),
        "http_cookie": Field("cookies"),
        "http_user_agent": Field("agent"),
        "http_referer http_referrer": Field("referrer"),
        "time_local": Field("time", s.TEXT, spaces=1),
        "time_iso8601 msec": Field("time", s.TIME),
        "request": Field("request", spaces=2),
        "request_method": Field("method", s.METHOD),
        "host http_host": Field("host", s.WORD),
        "server_name": Field("host", s.WORD, 1),
        "request_uri": Field("target"),
        "uri document_uri": Field("target", rank=1),
        "args query_string": Field("query"),
        "status": Field("status", s.STATUS),
        "body_bytes_sent": Field("bytes", s.NUMBER),
        "bytes_sent": Field("bytes", s.NUMBER, 1),
        "sent_http_content_type upstream_http_content_type": Field("content_type"),
        "upstream_addr upstream_status upstream_response_time upstream_response_length": Field(None, s.LIST),
        "upstream_connect_time upstream_header_time": Field(None, s.LIST),
        # Ours, for the built-in formats.
        "_word": Field(None, s.WORD),
        "_number": Field(None, s.NUMBER),
        "_vhost": Field("host", s.SERVER_NAME),
        "_endpoint": Field("endpoint", s.WORD),
        "_date": Field("date", s.TIME),
        "_address": Field("client", s.ADDRESS),
        "_server_address": Field(None, s.ADDRESS),
        "_stem": Field("target", s.PATH),
    }
)
APACHE = {
    **{"h": "remote_addr", "a": "remote_addr", "l": "_word", "u": "remote_user", "r": "request"},
    **{"m": "request_method", "U": "uri", "q": "args", "s": "status", "v": "server_name", "V": "host"},
    **{"b": "body_bytes_sent", "B": "body_bytes_sent", "O": "bytes_sent"},
}
APACHE_HEADERS = {"i": "http_", "o": "sent_http_", "C": "cookie_"}
W3C = {
    **{"date": "_date", "time": "time_iso8601", "c-ip": "_address", "s-ip": "_server_address"},
    **{"cs-username": "remote_user", "cs-method": "request_method", "cs-uri-stem": "_stem"},
    **{"cs-uri": "request_uri", "cs-uri-query": "args", "sc-status": "status", "sc-bytes": "bytes_sent"},
    **{"x-host-header": "host", "cs-host": "host", "cs(host)": "server_name", "s-port": "_number"},
    **{"sc-content-type": "sent_http_content_type", "sc(content-type)": "sent_http_content_type"},
}
DIRECTIVE = re.compile(r"%[<>]?!?[\d,]*(?:\{([^}]*)\})?[<>]?(\^\w\w|[A-Za-z%])")
NGINX_VARIABLE = re.compile(r"\$\{(\w+)\}|\$(\w+)")


@dataclass(frozen=True, eq=False)
class Format:
    """`steps` and `literals` are the arguments of `scanner.scan_format`; its slots are `roles`."""

    name: str
    roles: tuple[str, ...]
    steps: np.ndarray
    literals: np.ndarray
    time_pattern: str | None = None

    @property
    def head(self) -> bytes:
        """Equal for formats that start alike. It has one step more, because the scanner looks one ahead."""
        steps = self.steps[: s.HEAD_STEPS + 1]
        return np.delete(steps, 1, axis=1).tobytes() + self.literals[: steps[-1, -1]].tobytes()


@lru_cache(maxsize=256)
def compile_format(name: str, text: str, cookie: str | None = None) -> Format:
    """`text` is a format string, bare or with the directive around it. `cookie` names the one to keep."""
    compiled = _compile(name, list(_parts(_unwrap(text), cookie)))
    if lack := _lack(compiled):
        raise InputError(
            f"The format {text!r} has no {lack}. Paste the whole format from the server's settings."
        )
    return compiled


@lru_cache(maxsize=256)
def compile_fields(header: str) -> Format | None:
    """The format of the rows under a #Fields line; None if they cannot be requests."""
    names = header.lower().split()
    parts: list[str | Field] = []
    for name in names:
        variable = W3C.get(name) or "http_" + re.sub(r"^cs\(|\)$", "", name).replace("-", "_")
        parts += [VARIABLES.get(variable, Field()), " "]
    compiled = _compile("cloudfront" if "x-edge-location" in names else "w3c", parts[:-1])
    return None if _lack(compiled) else compiled


def _lack(compiled: Format) -> str | None:
    needs = {
        "time (%t or $time_local)": {"time"},
        "request (%r or $request)": {"request", "target"},
        "client (%h or $remote_addr)": {"client", "endpoint", "forwarded", "user", "cookie", "cookies"},
    }
    return next((what for what, roles in needs.items() if roles.isdisjoint(compiled.roles)), None)


def _unwrap(text: str) -> str:
    """The format within `LogFormat "..." name` or `log_format name '...' '...';`, or within their quotes."""
    text = re.sub(r"\\\r?\n\s*", "", text.strip())
    strings = r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\""""
    directive = re.match(r"(?i)LogFormat\s+|CustomLog\s+\S+\s+|log_format\s+\S+\s+(escape=\w+\s+)?", text)
    if directive or re.fullmatch(r"""('[^']*'\s*)+;?|"([^"\\]|\\.)*"(\s+\w+)?;?""", text):
        quoted = re.findall(strings, text[directive.end() if directive else 0 :])
        text = "".join(single + double for single, double in quoted)
    return text.replace('\\"', '"').replace("\\t", "\t").removesuffix("\\n").strip()


def _parts(text: str, cookie: str | None) -> Iterator[str | Field]:
    is_nginx = NGINX_VARIABLE.search(text) is not None
    at = 0
    for match in (NGINX_VARIABLE if is_nginx else DIRECTIVE).finditer(text):
        yield text[at : match.start()]
        at = match.end()
        if is_nginx:
            yield _variable(match[1] or match[2], cookie)
        elif match[2] == "t":
            yield from _apache_time(match[1])
        elif match[2] in APACHE_HEADERS and match[1]:
            yield _variable(APACHE_HEADERS[match[2]] + match[1], cookie)
        else:
            yield "%" if match[2] == "%" else _variable(APACHE.get(match[2], ""), cookie)
    yield text[at:]


def _variable(name: str, cookie: str | None) -> Field:
    name = name.lower().replace("-", "_")
    if cookie and name == f"cookie_{cookie}".lower().replace("-", "_"):
        return Field("cookie")
    return VARIABLES.get(name, Field())


def _apache_time(pattern: str | None) -> list[str | Field]:
    pattern = re.sub("^(begin|end):?", "", pattern or "")
    if not pattern:
        return ["[", VARIABLES["time_local"], "]"]
    if pattern in {"sec", "msec", "usec", "%s"}:
        return [VARIABLES["msec"]]
    pattern = "%f" if pattern.endswith("sec_frac") else spelled_out(pattern)
    return [Field("time", spaces=pattern.count(" "), time_pattern=pattern)]


def _compile(name: str, parts: list[str | Field]) -> Format:
    fields, after = [Field()], [""]  # The first step is only a literal.
    for part in parts:
        if isinstance(part, str):
            after[-1] += part
        elif len(fields) > 1 and (joined := _joined(fields[-1], after[-1], part)):
            fields[-1], after[-1] = joined, ""
        else:
            fields.append(part)
            after.append("")
    best: dict[str, int] = {}
    for index, field in sorted(enumerate(fields), key=lambda item: item[1].rank):
        if field.role:
            best.setdefault(field.role, index)
    slots = {index: slot for slot, index in enumerate(best.values())}
    steps, literals = [], b""
    for index, (field, literal) in enumerate(zip(fields, map(str.encode, after), strict=True)):
        spaces = field.spaces if literal[:1] in {b" ", b""} else 0
        steps.append((field.kind, slots.get(index, -1), spaces, len(literals), len(literals + literal)))
        literals += literal
    pattern = fields[best["time"]].time_pattern if "time" in best else None
    return Format(name, tuple(best), np.array(steps, np.int64), np.array([*literals, 0], np.uint8), pattern)


def _joined(left: Field, between: str, right: Field) -> Field | None:
    """One field for two that belong together, such as %U%q or the parts of a time."""
    if left.time_pattern and right.time_pattern:
        pattern = left.time_pattern + between + right.time_pattern
        return replace(left, spaces=pattern.count(" "), time_pattern=pattern)
    if between:
        return None
    roles = {left.role, right.role}
    if "target" in roles and roles <= {"host", "target", "query", None}:
        return Field("target")
    if roles == {None}:
        return left
    raise InputError(
        "The format has two fields with nothing between them, so its lines cannot be taken apart."
    )
