"""Every request to the generated site: those of people's browsers, of crawlers and of a monitor."""

from collections.abc import Iterable

import numpy as np

from cocluster_spark.synthetic.site_map import AUDIENCES, CART, HOME, HOST, SEARCH, SHARED_PAGES, SiteMap
from cocluster_spark.synthetic.site_visits import DAY, Visits, choose

KINDS = ("page", "asset", "redirect", "error", "crawler", "disguised crawler", "monitor", "broken")
FIELDS = ("time", "client", "target", "status", "referrer", "kind")

_WEBKIT = "AppleWebKit/537.36 (KHTML, like Gecko) Chrome/133.0.0.0"
_SAFARI = "AppleWebKit/605.1.15 (KHTML, like Gecko) Version/18.3"
DESKTOPS = {
    f"Mozilla/5.0 (Windows NT 10.0; Win64; x64) {_WEBKIT} Safari/537.36": 48,
    f"Mozilla/5.0 (Windows NT 10.0; Win64; x64) {_WEBKIT} Safari/537.36 Edg/133.0.0.0": 14,
    f"Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) {_WEBKIT} Safari/537.36": 13,
    f"Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) {_SAFARI} Safari/605.1.15": 14,
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64; rv:135.0) Gecko/20100101 Firefox/135.0": 8,
    "Mozilla/5.0 (X11; Linux x86_64; rv:135.0) Gecko/20100101 Firefox/135.0": 3,
}
PHONES = {
    f"Mozilla/5.0 (Linux; Android 10; K) {_WEBKIT} Mobile Safari/537.36": 50,
    f"Mozilla/5.0 (iPhone; CPU iPhone OS 18_3 like Mac OS X) {_SAFARI} Mobile/15E148 Safari/604.1": 45,
    "Mozilla/5.0 (Android 14; Mobile; rv:135.0) Gecko/135.0 Firefox/135.0": 5,
}
# Kind, address, agent, and pages fetched for each visit by a person.
CRAWLERS = (
    (
        "crawler",
        "192.0.2.10",
        "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)",
        0.3,
    ),
    (
        "crawler",
        "192.0.2.77",
        "Mozilla/5.0 (compatible; bingbot/2.0; +http://www.bing.com/bingbot.htm)",
        0.15,
    ),
    ("disguised crawler", "198.51.100.23", f"Mozilla/5.0 (X11; Linux x86_64) {_WEBKIT} Safari/537.36", 0.15),
)
MONITOR = ("203.0.113.5", "Mozilla/5.0 (compatible; StatusWatch/2.1)")
SITE_ASSETS = ("/static/css/site.css?v=42", "/static/js/app.js?v=42", "/static/img/logo.svg", "/favicon.ico")
DEAD_LINKS = ("/sale/winter-2019", "/catalogue/spring", "/stores/old-town", "/hiking/bots")
CAMPAIGNS = (
    "?utm_source=newsletter&utm_medium=email&utm_campaign=spring",
    "?utm_source=social&utm_medium=paid",
)


class Traffic:
    """Requests as columns of integers. Clients are numbered, and targets and referrers index `texts`."""

    def __init__(self, rng: np.random.Generator, site: SiteMap, visits: Visits, days: int) -> None:
        self._rng = rng
        self._parts: list[list[np.ndarray]] = []
        self.texts = [*site.paths]  # so that a page's number is that of its target
        self._no_referrer = self._add_texts(["-"])
        self.addresses, self.agents = _clients(rng, visits)
        self._add_people(site, visits)
        self._add_robots(len(site.paths), len(visits.first), days)
        columns = [np.concatenate(column) for column in zip(*self._parts, strict=True)]
        self._parts.clear()
        order = np.argsort(columns[0], kind="stable")
        self.requests = {field: column[order] for field, column in zip(FIELDS, columns, strict=True)}

    def _add_texts(self, texts: Iterable[str]) -> int:
        """The index of the first of them."""
        first = len(self.texts)
        self.texts.extend(texts)
        return first

    def _add_client(self, address: str, agent: str) -> int:
        self.addresses.append(address)
        self.agents.append(agent)
        return len(self.agents) - 1

    def _add(self, kind: str, *fields: np.ndarray | int, where: np.ndarray | slice = slice(None)) -> None:
        """Requests of one kind, with their fields in the order of `FIELDS`."""
        columns = np.broadcast_arrays(*fields, KINDS.index(kind))
        self._parts.append([column[where].astype(np.int32) for column in columns])

    def _some(self, among: np.ndarray, share: float) -> np.ndarray:
        return among[self._rng.random(len(among)) < share]

    def _add_people(self, site: SiteMap, visits: Visits) -> None:
        time, page, client = visits.time, visits.page, visits.visitor[visits.visit]
        target = self._targets(site, visits)
        address = self._add_texts(f"https://{HOST}{path}" for path in site.paths) + page
        referrer = np.roll(address, 1)
        referrer[visits.first] = self._outside_referrers(visits.audience)

        moved = self._add_texts(f"/shop{path}" for path in site.paths) + page
        by_old_link = self._some(visits.first[page[visits.first] >= len(SHARED_PAGES)], 0.05)
        self._add("redirect", time, client, moved, 301, referrer, where=by_old_link)
        added = np.flatnonzero(page == SHARED_PAGES.index(CART))
        self._add("redirect", time, client, self._add_texts(["/cart/add"]), 302, referrer, where=added)
        self._add("page", time, client, target, 200, referrer)

        # A browser asks again for the files it holds, and is told that they have not changed.
        by_time = visits.first[np.argsort(time[visits.first], kind="stable")]
        status = np.full(len(page), 304)
        status[by_time[np.unique(client[by_time], return_index=True)[1]]] = 200
        for asset in SITE_ASSETS:
            self._add("asset", time, client, self._add_texts([asset]), status, address, where=visits.first)
        photo = self._add_texts(f"/static/img{path}.jpg" for path in site.paths) + page
        self._add("asset", time + 1, client, photo, 200, address, where=page >= len(SHARED_PAGES))
        dead = self._add_texts(DEAD_LINKS) + self._rng.integers(len(DEAD_LINKS), size=len(page))
        self._add("error", time + 3, client, dead, 404, address, where=self._some(np.arange(len(page)), 0.01))

    def _targets(self, site: SiteMap, visits: Visits) -> np.ndarray:
        """What each view asks for: its page, with a search's words or a campaign's parameters."""
        page, target = visits.page, visits.page.copy()
        searches = np.flatnonzero(page == SHARED_PAGES.index(SEARCH))
        queries = self._add_texts(f"{SEARCH}?q={words.replace('-', '+')}" for words in site.searches)
        target[searches] = queries + page[searches + 1]
        for campaign in CAMPAIGNS:
            entries = self._some(visits.first, 0.05)
            target[entries] = self._add_texts(path + campaign for path in site.paths) + page[entries]
        clicks = self._some(visits.first, 0.03)
        ids = self._rng.integers(1 << 60, size=len(clicks))
        tagged = (f"{site.paths[entry]}?gclid={id_:x}" for entry, id_ in zip(page[clicks], ids, strict=True))
        target[clicks] = self._add_texts(tagged) + np.arange(len(clicks))
        return target

    def _outside_referrers(self, audience: np.ndarray) -> np.ndarray:
        own = self._add_texts(each.referrer for each in AUDIENCES) + audience
        general = self._add_texts(["https://search.example.org/", "https://social.example.net/"])
        which = choose(self._rng, np.array([30, 28, 35, 7]), len(audience))
        return np.choose(which, [self._no_referrer, own, general, general + 1])

    def _add_robots(self, pages: int, sessions: int, days: int) -> None:
        rng, none = self._rng, self._no_referrer
        robots_txt = self._add_texts(["/robots.txt"])
        for kind, address, agent, rate in CRAWLERS:
            client = self._add_client(address, agent)
            daily = max(1, round(rate * sessions / days))
            pause = min(20.0, DAY / 2 / daily)
            start = np.arange(days) * DAY + rng.integers(DAY // 4, size=days)
            time = start[:, None] + 2 + ((np.arange(daily) + rng.random((days, daily))) * pause).astype(int)
            self._add(kind, start, client, robots_txt, 200, none)
            self._add(
                kind, time.ravel(), client, rng.integers(len(SHARED_PAGES), pages, time.size), 200, none
            )
        monitor = self._add_client(*MONITOR)
        self._add("monitor", np.arange(7, days * DAY, 300), monitor, SHARED_PAGES.index(HOME), 200, none)
        cut = rng.integers(days * DAY, size=max(1, sessions // 2000))
        self._add("broken", cut, monitor, 0, 200, none)


def _clients(rng: np.random.Generator, visits: Visits) -> tuple[list[str], list[str]]:
    """An address and an agent for each visitor. No two share an address."""
    size = int(visits.visitor.max()) + 1
    mobile_share = np.empty(size)
    mobile_share[visits.visitor] = np.array([each.mobile_share for each in AUDIENCES])[visits.audience]
    desktop, phone = (choose(rng, np.array(list(kind.values())), size) for kind in (DESKTOPS, PHONES))
    browser = np.where(rng.random(size) < mobile_share, len(DESKTOPS) + phone, desktop)
    numbers = rng.choice(1 << 24, size, replace=False).tolist()
    addresses = [
        f"10.{n >> 16}.{n >> 8 & 255}.{n & 255}" if n % 5 else f"2001:db8:{1 + (n >> 12):x}::{1 + n % 4096:x}"
        for n in numbers
    ]
    agents = [*DESKTOPS, *PHONES]
    return addresses, [agents[index] for index in browser.tolist()]
