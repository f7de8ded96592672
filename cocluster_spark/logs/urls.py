"""One name for each page, and what kind of thing a URL asks for."""

import re
import unicodedata
from functools import lru_cache
from urllib.parse import parse_qsl, quote, unquote

import pyarrow.compute as pc

from cocluster_spark.config.ingest import IngestSettings
from cocluster_spark.logs import columns
from cocluster_spark.logs.columns import Text

MAX_PATH = 2000
CACHED = 1 << 17
ROBOTS = "robots.txt"

ORIGIN = re.compile(r"(?:[a-zA-Z][\w+.-]*://(?:[^/]*@)?([^/]*)|((?:[\w-]+\.)+[a-zA-Z]{2,}(?::\d+)?)(?=/))?")
EMAIL = re.compile(r"[\w.+-]{1,64}(?:@|%40|%2540)(?!\dx\.)[\w-]{1,63}(?:\.[\w-]{1,63}){0,4}\.[a-zA-Z]{2,24}")
SESSION_ID = re.compile(
    r"(?i);(?:\w*sess\w*|sid|cfid|cftoken)=[^/;]*|/\((?:[a-z]\([\w-]+\))+\)|/\([a-z0-9]{24}\)"
    r"|/(?:phpsessid|jsessionid|sessionid|sid)=[^/]*"
)
INDEX_FILE = re.compile(r"(?i)/(?:index|default)\.(?:s?html?|php|aspx?|jsp|cfm)$")
CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
UNDECODED = re.compile("[\udc80-\udcff]")

EXTENSIONS = {
    extension: kind
    for kind, extensions in {
        (
            "asset",
            "image",
        ): "gif jpg jpeg jpe png apng svg svgz ico cur webp avif heic bmp tif tiff xbm xpm eps",
        ("asset", "style or script"): "css js mjs cjs map wasm swf class jar axd webmanifest",
        ("asset", "font"): "woff woff2 ttf otf eot",
        (
            "asset",
            "media",
        ): "mp3 mp4 m4a m4v m4s m3u8 mpd ts mpg mpeg mov avi wmv flv mkv webm ogg ogv wav aac flac aiff vtt",
        ("asset", "document"): "txt pdf ps rtf csv doc docx xls xlsx ppt pptx odt ods epub ics log conf",
        ("asset", "download"): "zip gz tgz bz2 xz zst tar rar 7z exe msi dmg pkg deb rpm apk iso bin gem whl",
        ("api", "data"): "json xml asmx ashx svc",
        ("feed", "feed"): "rss atom rdf",
    }.items()
    for extension in extensions.split()
}
PATH_KINDS = [
    (re.compile(pattern, re.IGNORECASE), kind)
    for pattern, kind in {
        r"^/robots\.txt$": ("bot", ROBOTS),
        r"/(?:healthz|readyz|livez|health[-_]?check|_health|actuator/health|server-status|nginx_status)"
        r"(?:\.\w+)?$": ("bot", "health check"),
        r"/(?:feeds?|rss2?|atom)(?:\.xml|\.php)?$|/sitemap[\w-]*\.xml": ("feed", "feed"),
        r"^(?:/v\d+)?/api(?:/|$)|/api/v\d|^/(?:graphql|wp-json|ajax|socket\.io|_next/data)(?:/|$)"
        r"|/(?:xmlrpc|admin-ajax|wp-cron)\.php$": ("api", "path"),
        r"^/(?:_next/(?:static|image)|cdn-cgi|\.well-known)(?:/|$)": ("asset", "path"),
        r"bin/(?:imagemap|htimage)(?:\.exe)?/": ("other", "image map"),
    }.items()
]
FEED_QUERY = r"(?:^|&)(?:feed=|(?:format|type|output|flav)=(?:rss|atom))"
API_QUERY = r"(?:^|&)(?:rest_route=|wc-ajax=|_rsc=|(?:format|output)=json)"

Kind = tuple[str, str | None]
PAGE: Kind = ("page", None)


def masked(text: str) -> str:
    """Text without e-mail addresses, or control characters that a terminal would obey."""
    if "@" in text or "%" in text:
        text = EMAIL.sub(":email", re.sub("(?i)%2e", ".", text))
    return text if text.isprintable() else CONTROL.sub(lambda match: quote(match[0]), text)


def host_name(host: str) -> str:
    host = re.sub(r"^www\.|\.?(?::(?:80|443))?$", "", host[:260].lower())
    return "" if host == "_" else masked(host)


def split_origin(url: str) -> tuple[str, str]:
    """The host, if the URL has one, and the path."""
    origin = None if url.startswith("/") else ORIGIN.match(url, 0, MAX_PATH)
    if not origin or not origin[0]:
        return "", url
    return origin[1] or origin[2] or "", url[origin.end() :] or "/"


def split_query(urls: Text) -> tuple[Text, Text]:
    """What comes before the query, and the query. A fragment is dropped."""
    parts = columns.extract(urls, r"^(?P<base>[^?#]*)(?:\?(?P<query>[^#]*))?")
    return parts["base"], parts["query"]


def parameters(query: str) -> dict[str, str]:
    """The first value of each parameter, under its name in lower case."""
    return {name.lower(): value for name, value in reversed(parse_qsl(query[: 4 * MAX_PATH]))}


class Urls:
    """The URL rules of one site."""

    def __init__(self, settings: IngestSettings) -> None:
        self.settings = settings
        self.site_hosts = {host_name(host) for host in settings.site_hosts or ()}
        self.page_extensions = {name.lower().lstrip(".") for name in settings.page_extensions}
        self.search = (settings.search_parameter or "").lower()
        # Each is (path, name). Without a path, the parameter names content everywhere.
        rules = (entry.rpartition("?") for entry in settings.content_parameters or ())
        self.content = {(path and self.tidy(path), name.lower()) for path, _, name in rules}
        names = {name for _, name in self.content} | {self.search} - {""}
        named = (f"(?:^|&){re.escape(spelled)}=" for name in names for spelled in {name, quote(name)})
        self._telling_query = "|".join([FEED_QUERY, API_QUERY, *named])
        self.request = lru_cache(CACHED)(self._request)
        self.referral = lru_cache(CACHED)(self._referral)

    def split(self, urls: Text, query: Text | None = None) -> tuple[Text, Text]:
        """As `split_query`, but a query that cannot matter is emptied, so that far fewer are distinct."""
        base, own = split_query(urls)
        query = own if query is None else columns.either(own, query)
        matters = pc.match_substring_regex(query.dictionary, self._telling_query, ignore_case=True)
        return base, columns.recoded(query, pc.if_else(matters, query.dictionary, ""))

    def tidy(self, path: str) -> str:
        """The one spelling of a path."""
        path = SESSION_ID.sub("", path[:MAX_PATH]) if "=" in path or "(" in path else path[:MAX_PATH]
        if "%" in path:
            # An encoded slash, question mark or hash is data, and stays apart from the real one.
            path = re.sub("(?i)%(2f|3f|23)", lambda match: "%25" + match[1].upper(), path)
            path = unquote(path, errors="surrogateescape")
            path = UNDECODED.sub(lambda match: f"%{ord(match[0]) & 255:02X}", path)
        segments: list[str] = []
        for segment in unicodedata.normalize("NFC", path).split("/"):
            if segment == "..":
                del segments[-1:]
            elif segment and segment != ".":
                segments.append(segment)
        path = masked(INDEX_FILE.sub("", "/" + "/".join(segments)) or "/")
        return path.lower() if self.settings.lowercase_paths else path

    def _request(self, host: str, url: str, query: str, content_type: str) -> tuple[str | None, ...]:
        """(host, path, page, search, kind, reason)."""
        own_host, path = split_origin(url)
        host = host_name(host or own_host)
        if not path:
            return host or None, None, None, None, "other", "no request"
        tidy, values = self.tidy(path), parameters(query) if query else {}
        kind = self._kind(tidy, query, content_type)
        page = self._name(host, tidy, values) if kind == PAGE else None
        if kind == PAGE and not self._is_wanted(host, tidy):
            page, kind = None, ("other", "excluded")
        search = masked(" ".join(values.get(self.search, "").casefold().split()))[:200] if self.search else ""
        return host or None, masked(SESSION_ID.sub("", path[:MAX_PATH])), page, search or None, *kind

    def _referral(self, host: str | None, url: str, query: str) -> tuple[str | None, str | None]:
        """(referrer, referrer_page) of a request to `host`. Of an outside referrer only the host is kept."""
        origin, path = split_origin(url if "/" in url else url and url + "/")
        origin = host_name(origin)
        is_on_site = origin == host or origin in self.site_hosts if origin else url.startswith("/")
        if not is_on_site:
            return origin or None, None
        tidy = self.tidy(path)
        page = self._name(origin or host if host else "", tidy, parameters(query) if query else {})
        return origin + tidy, page

    def _name(self, host: str, path: str, values: dict[str, str]) -> str:
        kept = (
            f"{name}={masked(value[:200]).replace('&', '%26')}"
            for name, value in sorted(values.items())
            if (path, name) in self.content or ("", name) in self.content
        )
        name = f"{path}?{query}" if (query := "&".join(kept)) else path
        for pattern, replacement in self.settings.rewrite:
            name = re.sub(pattern, replacement, name)
        return host + name

    def _is_wanted(self, host: str, path: str) -> bool:
        def matches(patterns: tuple[str, ...]) -> bool:
            return any(re.search(pattern, path) or re.search(pattern, host + path) for pattern in patterns)

        return (not self.settings.include or matches(self.settings.include)) and not matches(
            self.settings.exclude
        )

    def _kind(self, path: str, query: str, content_type: str) -> Kind:
        for pattern, kind in PATH_KINDS:
            if pattern.search(path) and not (kind[0] == "api" and "html" in content_type.lower()):
                return kind
        _, dot, extension = path.lower().rpartition(".")
        if dot and extension in self.page_extensions:
            return PAGE
        if content_type:
            return _kind_of_content(content_type.lower())
        if dot and extension in EXTENSIONS:
            return EXTENSIONS[extension]
        if query and re.search(FEED_QUERY, query, re.IGNORECASE):
            return "feed", "feed"
        return ("api", "query") if query and re.search(API_QUERY, query, re.IGNORECASE) else PAGE


def _kind_of_content(content_type: str) -> Kind:
    if "html" in content_type:
        return PAGE
    if re.search("rss|atom", content_type):
        return "feed", "content type"
    is_data = re.search("json|/xml|grpc|protobuf|event-stream", content_type)
    return "api" if is_data else "asset", "content type"
