import json
import locale
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from unittest import mock

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cocluster_spark.errors import InputError
from cocluster_spark.logs import times
from cocluster_spark.logs.formats import Format
from cocluster_spark.logs.parse import MAX_LINE_BYTES
from tests.logs.helpers import START, batch, fields, line, rejects, requests

WHEN = "[10/Jun/2025:09:00:00 +0000]"
GET = f'{WHEN} "GET /tea HTTP/1.1" 200 77'
ELB = '0.01 0.02 0.0 200 200 9 77 "GET https://shop.test:443/tea HTTP/2.0" "Moss/2" - -'
ALB = f"https 2025-06-10T09:00:00.000000Z app/x/9 192.0.2.8:999 10.0.0.1:80 {ELB}"
HAPROXY = '192.0.2.8:999 [10/Jun/2025:09:00:00.000] in w/a 0/0/1/0/2 200 77 - - ---- 1/1/0/0/0 0/0 "GET /tea HTTP/1.1"'
PROXY = {"trusted_proxies": "198.51.100.0/24"}


def caddy(**address):
    request = {**address, "method": "GET", "host": "shop.test", "uri": "/tea", "headers": {"Host": ["no"]}}
    return json.dumps({"ts": START.timestamp(), "request": request, "status": 200, "size": 77})


SPELLINGS = [
    ("common", f"192.0.2.8 - - {GET}", {}),
    ("common", f"192.0.2.8 - Jo Smith {GET}", {}),
    ("combined", f'192.0.2.8 - - {GET} "-" "Moss/2" 0.003 "more"', {}),
    ("vhost", f'shop.test:443 192.0.2.8 - - {GET} "-" "Moss/2"', {}),
    ("combined", f'192.0.2.8, 198.51.100.7 - - {GET} "-" "Moss/2"', PROXY),
    ("combined", f'198.51.100.7 - - {GET} "-" "Moss/2" "1.1.1.1, 192.0.2.8, 198.51.100.9"', PROXY),
    ("combined", f'10.0.0.2 - - {GET} "-" "Moss/2" "192.0.2.8:4711"', {}),
    ("combined", f'192.0.2.8 - - {GET} "-" "Moss/2" "1.1.1.1"', {}),
    ("alb", ALB + ' arn "Root=1" "-" "-" 0 "forward" TID_9 "a field of next year"', {}),
    ("elb", f"2025-06-10T09:00:00.000000Z lb 192.0.2.8:999 10.0.0.1:80 {ELB}", {}),
    ("haproxy", HAPROXY, {}),
    ("haproxy", "Jun 10 11:00:00 lb haproxy[7]: " + HAPROXY.replace(":09:", ":11:"), {"timezone": "Europe/Oslo"}),
    ("json", caddy(remote_addr="192.0.2.8:999"), {}),
    ("json", caddy(remote_ip="192.0.2.8"), {}),
    ("json", caddy(remote_ip="198.51.100.7", client_ip="192.0.2.8"), {}),
    ("json", '{"time_local": "10\\/Jun\\/2025:09:00:00 +0000", "remote_addr": "192.0.2.8", "status": "200",'
     '"request": "GET \\u002ftea HTTP\\/1.1", "body_bytes_sent": "77", "x": {"status": [1, {}]}}', {}),
    ("w3c", "\ufeff#Fields: time sc-bytes date cs(Cookie) c-ip cs-uri-stem sc-status\r\n"
     "09:00:00 77 2025-06-10 - 192.0.2.8 /tea 200\r\n", {}),
    ("custom", f'"192.0.2.8" - - {GET}', {"format": '"%{X-Forwarded-For}i" %l %u %t "%r" %>s %O'}),
    ("custom", f"- 192.0.2.8 - - {GET}", {"format": '%{X-Forwarded-For}i %h %l %u %t "%r" %>s %b'}),
    ("custom", f"192.0.2.8 - - {GET}", {"format": r'LogFormat "%h %l %u %t \"%r\" %>s %b" common'}),
    ("custom", f"192.0.2.8 - - {GET}", {"format": r'"%h %l %u %t \"%r\" %>s %b"'}),
    ("custom", f"192.0.2.8 - - {GET} 1, 2", {"format": "log_format main '$remote_addr - $remote_user [$time_local] '\n"
     "  '\"$request\" $status $body_bytes_sent $upstream_response_time';"}),
    ("custom", "06/10/2025 09:00:00.000\t192.0.2.8\tGET /tea\t200\t77",
     {"format": r"%{%m/%d/%Y %T}t.%{msec_frac}t\t%a\t%m %U%q\t%>s\t%B"}),
    ("custom", "1749546000.000|192.0.2.8|https://shop.test/tea|200|77",
     {"format": "$msec|$remote_addr|$scheme://$host$request_uri|$status|$bytes_sent"}),
]  # fmt: skip


@pytest.mark.parametrize(("name", "text", "settings"), SPELLINGS)
def test_one_request_in_every_spelling(name, text, settings):
    (raw,), (request,) = fields(text, **settings), requests(text, **settings)
    assert (raw["format"], raw["client"]) == (name, "192.0.2.8")
    assert [request[key] for key in ("time", "path", "status", "bytes", "kind")] == [
        START,
        "/tea",
        200,
        77,
        "page",
    ]
    assert request["page"] == ("shop.test/tea" if "shop.test" in text else "/tea")
    assert rejects(text, **settings) == []


def test_a_file_can_mix_formats():
    texts = [text for name, text, settings in SPELLINGS if name != "w3c" and not settings]
    assert [row["client"] for row in fields("\n".join(texts))] == ["192.0.2.8"] * len(texts)


def expected_records(path):
    """Another tool's expected values, as (line, time, method, target, status, bytes). None is not given."""
    for number, record in enumerate(json.loads(path.read_text())):

        def first(*names, record=record):
            return next((record[name] for name in names if record.get(name) is not None), None)

        time = first("@timestamp", "timestamp", "date")
        time = time and datetime.fromisoformat(time)
        target = first("url.original", "url.path", "path", "request_url")
        method = first("http.request.method", "method", "request_method")
        if request := first("request", "http.request.raw_request_line"):
            method, target, _ = request.split()
        status = first("http.response.status_code", "status", "elb_status_code")
        size = first(
            "http.response.body.bytes",
            "size",
            "length",
            "body_bytes_size",
            "sent_bytes",
            "haproxy.bytes_read",
        )
        yield (
            number,
            time if not time or time.tzinfo else time.replace(tzinfo=UTC),
            method,
            target,
            status,
            size,
        )


def test_other_tools_test_logs_give_their_expected_values(data):
    checked = 0
    for expected in sorted(data.glob("formats/*/*-expected.json")):
        text = expected.with_name(expected.name.removesuffix("-expected.json")).read_bytes()
        rows = fields(text)
        assert rejects(text) == [], expected
        for number, time, method, target, status, size in expected_records(expected):
            row = rows[number]
            precision = timedelta(milliseconds=1 if time and time.microsecond else 1000)
            assert not time or abs(row["time"] - time) < precision, (expected, number)
            assert status is None or row["status"] == int(status), (expected, number)
            assert size is None or row["bytes"] == int(size), (expected, number)
            assert not method or row["method"].upper() == method.upper(), (expected, number)
            assert not target or row["target"].endswith(target), (expected, number)
            checked += 1
    assert checked > 90
    (row,) = fields((data / "formats/cloudflare-json/lnav-cloudflare.log").read_bytes())
    values = [row[key] for key in ("time", "method", "target", "status", "bytes")]
    assert values == [datetime(2022, 10, 30, 0, 0, 2, tzinfo=UTC), "HEAD", "/", 301, 570]
    (row,) = fields((data / "formats/cloudfront/matomo-amazon_cloudfront_web.log").read_bytes())
    assert row["agent"].startswith("Mozilla/5.0 (Windows; U;") and row["host"] == "example.com"


def test_an_ipv6_client_keeps_all_but_its_port():
    assert fields(ALB.replace("192.0.2.8", "2001:db8::5"))[0]["client"] == "2001:db8::5"
    assert fields(caddy(remote_addr="[2001:DB8::5]:999"))[0]["client"] == "2001:db8::5"


def test_the_nearest_fields_line_applies_and_rows_that_contradict_it_are_rejected():
    text = """#Fields: date time c-ip cs-uri-stem sc-status
        2025-06-10 09:00:00 192.0.2.1 /a 200
        #Fields: date time sc-status cs-uri-stem c-ip
        2025-06-10 09:01:00 404 /b 192.0.2.2
        2025-06-10 09:02:00 192.0.2.3 /c 200
        2025-06-10 09:03:00 200 /d 192.0.2.4 extra
        2025-06-10 09:04:00 200 /e"""
    assert [(row["path"], row["status"]) for row in requests(text)] == [("/a", 200), ("/b", 404)]
    assert rejects(text) == [(number, "fields_mismatch") for number in (5, 6, 7)]


def test_odd_requests_and_quoting():
    (timeout,) = requests(f'192.0.2.8 - - {WHEN} "-" 408 - "-" "-"')
    assert [timeout[key] for key in ("status", "method", "path", "bytes", "kind")] == [
        408,
        None,
        None,
        None,
        "error",
    ]
    for quote in ('\\"', "\\x22"):
        assert fields(line(agent=f"Pad 7{quote} Moss"))[0]["agent"] == 'Pad 7" Moss'
    assert requests(line("/green tea?x=1"))[0]["path"] == "/green tea"
    assert requests(line('/a" b'))[0]["path"] == '/a" b'
    long = "https://other.test/?q=" + "z" * 8000
    assert fields(line(referrer=long))[0]["referrer"] == long
    assert fields(line(referrer="http://x.test/é").encode("latin-1"))[0]["referrer"] == "http://x.test/\ufffd"


def test_every_line_is_accounted_for():
    text = (
        line() * 7
        + "#one\n\n"
        + line()[:-9]
        + "\n"
        + line().replace("10/Jun", "31/Feb")
        + line("/" + "a" * MAX_LINE_BYTES)
    )
    assert len(requests(text)) == 7 and batch(text).tally.lines.total() == 12
    assert rejects(text) == [(10, "unknown_format"), (11, "bad_timestamp"), (12, "line_too_long")]


def test_lines_joined_by_carriage_returns_are_not_read_as_one_request():
    assert rejects(line().replace("\n", "\r") * 3) == [(1, "unknown_format")]


def test_offsets_are_applied_and_months_are_english_in_any_locale():
    before = locale.setlocale(locale.LC_TIME)
    with suppress(locale.Error):
        locale.setlocale(locale.LC_TIME, "de_DE.UTF-8")
    try:
        texts = pa.array(["26/Oct/2025:02:50:00 +0200", "26/Oct/2025:02:10:00 +0100"])
        first, second = times.parse_times(texts, "Asia/Tokyo").to_pylist()
    finally:
        locale.setlocale(locale.LC_TIME, before)
    assert (second, second - first) == (datetime(2025, 10, 26, 1, 10, tzinfo=UTC), timedelta(minutes=20))


@given(st.datetimes(datetime(1975, 1, 1), datetime(2068, 1, 1), timezones=st.just(UTC)))
def test_spellings_of_a_time(time):
    time = time.replace(microsecond=0)
    patterns = ["%d/%b/%Y:%H:%M:%S +0000", "%Y-%m-%dT%H:%M:%SZ", "%Y/%m/%d %H:%M:%S", "%d.%m.%y %H:%M:%S"]
    patterns += ["%B %d, %Y %I:%M:%S %p", "%a, %d %b %Y %H:%M:%S GMT"]
    texts = [*map(time.strftime, patterns), f"{time - timedelta(hours=3.5):%Y-%m-%d %H:%M:%S}.000-03:30"]
    texts += [
        f"{time.timestamp():.3f}",
        *(f"{int(time.timestamp()):010}{'0' * zeros}" for zeros in (0, 3, 6, 9)),
    ]
    assert set(times.parse_times(pa.array(texts), "UTC", order=times.DAY_FIRST).to_pylist()) == {time}


def test_what_is_no_time_or_is_ambiguous_is_null():
    texts = [
        "",
        "soon",
        "03/04/2025 10:00",
        "2025-02-29",
        "2025-06-10 25:00",
        "2025-06-10 09:00 PST",
        "45719.5",
        "20250610090000",
    ]
    assert times.parse_times(pa.array(texts), "UTC").null_count == len(texts)


@pytest.mark.parametrize(
    ("choice", "message"),
    [("combind", "Did you mean combined"), ('%h "%r"', "no time"), ('%h%u %t "%r"', "nothing between")],
)
def test_a_bad_format_is_explained(choice, message):
    with pytest.raises(InputError, match=message):
        fields(line(), format=choice)


PIECES = st.sampled_from(
    [
        b'"',
        b"\\",
        b" ",
        b"[",
        b"]",
        b"{",
        b"}",
        b",",
        b"%",
        b"\xff",
        b"\0",
        b"-",
        b"\\ud800",
        b"://",
        b"\n",
        b"9" * 20,
    ]
)


EDITS = st.lists(
    st.tuples(st.integers(0, 200), st.integers(0, 9), PIECES | st.binary(max_size=4)), min_size=1, max_size=20
)


def edited(text, edits):
    """A line for each edit."""
    text = text.encode()
    return b"".join(text[:start] + piece + text[start + length :] + b"\n" for start, length, piece in edits)


@given(EDITS)
def test_skipping_formats_that_start_like_a_failed_one_changes_no_result(edits):
    damaged = b"".join(edited(text, edits) for _, text, _ in SPELLINGS)
    with mock.patch.object(Format, "head", property(lambda _: object())):
        trying_all = fields(damaged)
    assert fields(damaged) == trying_all


@given(st.sampled_from(SPELLINGS), EDITS)
def test_no_line_crashes_the_parser(spelling, edits):
    _, text, settings = spelling
    damaged = edited(text, edits)
    parsed = batch(damaged, **settings)
    assert parsed.tally.lines.total() == damaged.count(b"\n")
    for part in parsed.requests:
        part.validate(full=True)


@pytest.mark.parametrize(
    "piece",
    [
        '"',
        '\\"',
        '" ',
        " ",
        ", ",
        "[",
        "]: ",
        "%",
        "a.",
        "a@",
        "/(",
        "/..",
        ";sess",
        "\\u0041",
        "&a=",
        '{"a":',
    ],
)
def test_hostile_lines_of_the_greatest_length_finish(piece):
    """At this length, a quadratic step would take hours."""
    filler = piece * ((MAX_LINE_BYTES - 500) // len(piece))
    texts = [
        filler + "\n",
        line("/" + filler),
        line("/?q=" + filler),
        line(referrer=filler),
        line(agent=filler),
        line(user=filler),
    ]
    texts += [filler + line(), line().strip() + f' "{filler}"\n', caddy(remote_ip="?").replace("?", filler)]
    assert batch("".join(texts), search_parameter="q").tally.lines.total() == len(texts)
