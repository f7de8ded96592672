import json
import random

import crawleruseragents
import pytest

from cocluster_spark.config.ingest import IngestSettings
from cocluster_spark.logs.learning import learn
from cocluster_spark.logs.parse import Lines
from tests.logs.helpers import BROWSER, batch, chunk, line, requests


def request(*args, settings=None, **parts):
    return requests(line(*args, **parts), **(settings or {}))[0]


@pytest.mark.parametrize(
    "target",
    [
        *("/thé/list", "/th%C3%A9/list/", "/th%c3%a9//list/index.html", "/the%CC%81/list/Default.aspx#top"),
        *("/th\\xC3\\xA9/list;jsessionid=A1?utm_source=x", "/(S(abc123))/thé/old/../list"),
    ],
)
def test_one_page_has_one_name(target):
    assert request(target)["page"] == "/thé/list"


def test_different_pages_keep_different_names():
    targets = ["/a/b", "/a%2Fb", "/%E9", "/%E8", "/100%", "http://x.test/a/b", "http://y.test/a/b"]
    assert len({request(target)["page"] for target in targets}) == len(targets)
    assert request("http://WWW.X.test:80/a/b")["page"] == "x.test/a/b"


@pytest.mark.parametrize(
    ("kind", "parts"),
    [
        *(
            ("asset", {"target": target})
            for target in ("/look.css?v=3", "/A.GIF", "/i.xbm", "/m.mpg", "/x.pdf")
        ),
        *(("api", {"target": target}) for target in ("/api/cart", "/stock.json", "/?rest_route=/x")),
        *(("feed", {"target": target}) for target in ("/blog/feed/", "/rss.xml", "/?feed=rss2")),
        *(("bot", {"target": target}) for target in ("/robots.txt", "/healthz")),
        *(
            ("bot", {"agent": agent})
            for agent in ("Googlebot/2.1", "curl/8.0", "kube-probe/1.30", "NewBot/1")
        ),
        *(("page", {"target": target}) for target in ("/v1.2", "/health", "/docs/api", "/find.pl")),
        ("page", {"agent": "Mozilla/5.0 (Linux; Android 12; CUBOT P80) Chrome/118.0 Mobile"}),
        ("page", {"status": 304}),
        ("redirect", {"status": 308}),
        ("error", {"status": 404}),
        ("other", {"method": "POST"}),
        ("other", {"target": "/cgi-bin/imagemap/hall?10,20"}),
    ],
)
def test_kinds(kind, parts):
    assert request(**parts)["kind"] == kind


def test_every_listed_crawler_is_a_bot():
    agents = [agent for entry in crawleruseragents.CRAWLER_USER_AGENTS_DATA for agent in entry["instances"]]
    assert set(batch("".join(line(agent=agent.replace('"', "")) for agent in agents)).tally.kinds) == {"bot"}


def test_a_logged_content_type_decides():
    def kind(path, content_type):
        record = {
            "time": "2025-06-10T09:00:00Z",
            "ip": "::1",
            "uri": path,
            "sent_http_content_type": content_type,
        }
        return requests(json.dumps(record))[0]["kind"]

    assert [
        kind("/cart", "application/json"),
        kind("/photo", "image/png"),
        kind("/wiki/Node.js", "text/html"),
    ] == ["api", "asset", "page"]


def test_rules_include_exclude_and_rewrite():
    rules = {
        "include": "^/shop",
        "exclude": ["/admin"],
        "rewrite": {r"^/shop/\d+": "/shop/:id"},
        "page_extensions": "pdf",
    }
    targets = ["/shop/12/", "/shop/admin", "/blog", "/shop/list.pdf"]
    assert [request(target, settings=rules)["page"] for target in targets] == [
        "/shop/:id",
        None,
        None,
        "/shop/list.pdf",
    ]


def test_nothing_stored_names_a_person():
    text = line(
        "/u/kim%40mail.test?token=s3cret&q=Red+KIM@mail.test",
        user="kim",
        referrer="https://mail.test/inbox/kim",
    )
    (row,) = requests(text, search_parameter="q", visitor="user")
    assert [row[key] for key in ("page", "referrer", "agent", "search")] == [
        "/u/:email",
        "mail.test",
        "Firefox",
        "red :email",
    ]
    assert not any(secret in repr(row) for secret in ("kim", "s3cret", "203.0"))
    assert request("/a?q=red")["search"] is None
    assert request("/%1B[2J")["page"] == "/%1B[2J"


def test_who_is_a_visitor():
    def count(text, **settings):
        return len({row["visitor_id"] for row in requests(text, **settings)})

    text = line(user="kim") + line(user="kim", agent="Moss/2") + line(user="kim", who=2)
    assert [count(text), count(text, visitor="address"), count(text, visitor="user")] == [3, 2, 1]
    combined = '%h %l %u %t "%r" %>s %b "%{Referer}i" "%{User-Agent}i" '
    for directive, value in (('"%{Cookie}i"', '"a=1; vid={}; xvid=0"'), ("%{vid}C", "{}")):
        text = "".join(f"{line(who=who).strip()} {value.format(who % 2)}\n" for who in range(5))
        assert count(text, format=combined + directive, visitor="cookie:vid") == 2


def test_an_untrusted_proxy_is_warned_about():
    text = "".join(f'{line().strip()} "2001:db8::{number}"\n' for number in range(20))
    assert "one address made 100%" in batch(text).tally.warnings(IngestSettings())[0]
    assert batch(text, trusted_proxies="203.0.0.1").tally.warnings(IngestSettings()) == []


def learned(text):
    settings = IngestSettings()
    return learn((found for *_, found in Lines([chunk(text)], settings).requests()), settings)


def test_only_parameters_that_name_content_are_learned():
    draw, lines = random.Random(0).randrange, []
    for who in range(300):
        always = f"visit={who}&screen={who % 12}&utm_term={draw(9)}&mode={draw(2)}&r={draw(10**9)}"
        lines += [line(f"/Herb.aspx?No={draw(90)}&{always}", who=who) for _ in range(4)]
        lines += [
            line(f"/find?q=w{draw(20)}&page={draw(9)}&token={draw(9)}", who=who),
            line(f"/x.css?n={draw(9)}", who=who),
        ]
    settings = learned("".join(lines))
    assert settings.content_parameters == ("/Herb.aspx?no",)
    row = request("/Herb.aspx?mode=1&NO=7", referrer="http://s.test/Herb.aspx?no=8&r=1",
                  settings={"content_parameters": settings.content_parameters, "site_hosts": "www.s.test"})  # fmt: skip
    assert (row["page"], row["referrer_page"]) == ("/Herb.aspx?no=7", "/Herb.aspx?no=8")


def test_the_sites_own_host_is_learned_from_its_referrers():
    text = "".join(
        line("/", who=who, referrer="https://search.test/")
        + line("/b", who=who, referrer="https://www.shop.test/")
        + line("/c", who=who, referrer="https://shop.test/b")
        + line("/logo.png", who=who + 50, referrer="https://forum.test/thread", agent=BROWSER)
        for who in range(5)
    )
    assert learned(text).site_hosts == ("shop.test",)


def test_an_address_with_encoded_dots_is_masked_in_the_path():
    [row] = requests(line("/u/kim%2Elee%40mail%2Etest"))
    assert (row["path"], row["page"]) == ("/u/:email", "/u/:email")
