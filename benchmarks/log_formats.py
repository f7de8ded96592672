"""Combined logs written again in the other families of formats."""

import hashlib
from functools import partial
from typing import NamedTuple

import duckdb

from benchmarks.inputs import kept

COMBINED = r'^(\S+) \S+ (\S+) \[([^\]]+)\] "(\S+) (\S+)[^"]*" (\d{3}) (\S+) "([^"]*)" "([^"]*)"'
NAMES = ["client", "user", "time", "method", "target", "status", "bytes", "referrer", "agent"]
EVENTS = {"time": "stamp", "visitor": "client", "url": "target", "referrer": "referrer", "agent": "agent"}
ISO_TIMES = ("--date-format=%Y-%m-%d", "--time-format=%H:%M:%S")


class Family(NamedTuple):
    """`line` names the columns of `_write` between angle brackets."""

    line: str
    goaccess: tuple[str, ...]
    header: str = ""


FAMILIES = {
    "Combined": Family(
        '<client> - - [<time>] "<method> <target> HTTP/1.1" <status> <bytes> "<referrer>" "<agent>"',
        ("--log-format=COMBINED",),
    ),
    "ingress-nginx": Family(
        '<client> - - [<time>] "<method> <target> HTTP/1.1" <status> <bytes> "<referrer>" "<agent>" '
        "420 0.004 [shop-web-80] [] 10.0.0.7:80 <bytes> 0.004 <status> <request_id>",
        ("--log-format=COMBINED",),
    ),
    "W3C": Family(
        "<day> <clock> <method> <path> <query> <client> <plus_agent> <referrer> <status> <bytes>",
        ("--log-format=%d %t %m %U %q %h %u %R %s %b", *ISO_TIMES),
        "#Fields: date time cs-method cs-uri-stem cs-uri-query c-ip cs(User-Agent) cs(Referer) sc-status sc-bytes\n",
    ),
    "AWS ALB": Family(
        "https <day>T<clock>.000000Z app/shop/1 <client>:40000 10.0.0.7:80 0.000 0.004 0.000 <status> <status> "
        '420 <bytes> "<method> https://shop.example:443<target> HTTP/1.1" "<agent>" - - - "Root=<request_id>"',
        ('--log-format=%^ %dT%t.%^ %^ %h:%^ %^ %^ %^ %^ %s %^ %^ %b "%r" "%u" %^', *ISO_TIMES),
    ),
    "HAProxy": Family(
        "<client>:40000 [<local>.000] web shop/one 0/0/1/3/4 <status> <bytes> - - ---- 1/1/0/0/0 0/0 "
        '"<method> <target> HTTP/1.1"',
        ('--log-format=%h:%^ [%d:%t.%^] %^ %^ %^ %s %b %^"%r"', "--date-format=%d/%b/%Y", ISO_TIMES[1]),
    ),
    "JSON": Family(
        '{"ts":<epoch>.0,"request":{"remote_ip":"<client>","proto":"HTTP/1.1","method":"<method>",'
        '"host":"shop.example","uri":"<target>","headers":{"User-Agent":["<agent>"],"Referer":["<referrer>"]}},'
        '"duration":0.004,"size":<bytes>,"status":<status>}',
        ("--log-format=CADDY",),
    ),
    "event table": None,
}


def rewritten(name, logs):
    key = hashlib.sha256(repr((FAMILIES[name], logs)).encode()).hexdigest()[:8]
    folder = kept(f"format-{key}", partial(_write, FAMILIES[name], logs))
    return sorted(folder.iterdir()) if FAMILIES[name] else [folder]


def _write(family, logs, folder):
    for log in logs:
        lines = duckdb.read_csv(log, columns={"line": "text"}, sep="\x01", quotechar="", auto_detect=False)
        fields = lines.select(f"unnest(regexp_extract(line, '{COMBINED}', {NAMES}))").filter("client <> ''")
        rows = fields.select("""*, time[:20] AS local, strptime(time[:20], '%d/%b/%Y:%H:%M:%S') AS stamp,
            stamp::date AS day, stamp::time AS clock, epoch(stamp)::bigint AS epoch, md5(time || client) AS request_id,
            split_part(target, '?', 1) AS path, coalesce(nullif(split_part(target, '?', 2), ''), '-') AS query,
            replace(agent, ' ', '+') AS plus_agent""")
        if family is None:
            rows.select(*EVENTS.values()).write_parquet(str(folder / f"{log.stem}.parquet"))
            continue
        line = "'" + family.line.replace("<", "' || ").replace(">", " || '") + "'"
        (folder / log.name).write_text(
            family.header + "".join(f"{text}\n" for (text,) in rows.select(line).fetchall())
        )
