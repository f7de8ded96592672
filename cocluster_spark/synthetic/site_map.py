"""The generated site, a shop for outdoor gear: its audiences and their pages."""

from dataclasses import dataclass
from itertools import count, islice

HOST = "www.example.com"
HOME, SEARCH, CART, CHECKOUT, GOAL = "/", "/search", "/cart", "/checkout", "/checkout/thank-you"
BROWSED_BY_ALL = {HOME: 0.7, "/sale": 0.14, "/stores": 0.1, "/about": 0.06}
SHARED_PAGES = (*BROWSED_BY_ALL, SEARCH, CART, CHECKOUT, GOAL)


@dataclass(frozen=True)
class Audience:
    """A group of visitors. Shares are those of all visits on the first and the last day."""

    name: str
    section: str
    topics: str
    articles: str  # the pages under each topic
    shares: tuple[float, float]
    also_reads: str  # the audience whose pages it strays into
    goal_rate: float  # of its visits with more than one view
    mobile_share: float
    referrer: str


GEAR = "ultralight classic pro compact all-weather kids buying-guide reviews"
AUDIENCES = (
    Audience(
        name="hikers",
        section="hiking",
        topics="boots backpacks trail-maps rain-jackets trekking-poles socks day-walks",
        articles=GEAR,
        shares=(0.31, 0.25),
        also_reads="campers",
        goal_rate=0.06,
        mobile_share=0.5,
        referrer="https://trails.example.org/routes/coast-path",
    ),
    Audience(
        name="cyclists",
        section="cycling",
        topics="road-bikes helmets gravel-bikes lights tyres panniers saddles",
        articles=GEAR,
        shares=(0.24, 0.2),
        also_reads="hikers",
        goal_rate=0.1,
        mobile_share=0.4,
        referrer="https://bikeforum.example.net/threads/best-commuter-kit",
    ),
    Audience(
        name="campers",
        section="camping",
        topics="tents sleeping-bags stoves lanterns mats coolers",
        articles=GEAR,
        shares=(0.19, 0.16),
        also_reads="hikers",
        goal_rate=0.14,
        mobile_share=0.45,
        referrer="https://campsites.example.org/checklist",
    ),
    Audience(
        name="climbers",
        section="climbing",
        topics="ropes harnesses carabiners chalk-bags crash-pads",
        articles=GEAR,
        shares=(0.12, 0.1),
        also_reads="campers",
        goal_rate=0.04,
        mobile_share=0.7,
        referrer="https://crags.example.net/gear",
    ),
    Audience(
        name="paddlers",
        section="kayaking",
        topics="sea-kayaks paddles life-vests dry-bags wetsuits",
        articles=GEAR,
        shares=(0.04, 0.2),
        also_reads="campers",
        goal_rate=0.08,
        mobile_share=0.65,
        referrer="https://video.example.net/watch/river-season",
    ),
    Audience(
        name="help seekers",
        section="help",
        topics="returns delivery warranty repairs payments",
        articles="how-it-works status costs request-form abroad contact",
        shares=(0.1, 0.09),
        also_reads="cyclists",
        goal_rate=0.01,
        mobile_share=0.35,
        referrer="https://mail.example.org/",
    ),
)
FEWEST_PAGES = 50


def pages_of(audience: Audience, size: int) -> list[tuple[str, str]]:
    """(path, the search that finds it) for `size` pages, the most popular first."""
    topics, articles = audience.topics.split(), audience.articles.split()
    pages = [(f"/{audience.section}", audience.section)]
    pages += [(f"/{audience.section}/{topic}", topic) for topic in topics]
    deeper = (
        (f"/{audience.section}/{topic}/{articles[(turn + place) % len(articles)]}{suffix}", topic)
        for suffix in (f"-{number}" if number > 1 else "" for number in count(1))
        for turn in range(len(articles))
        for place, topic in enumerate(topics)
    )
    return [*pages, *islice(deeper, size)][:size]


class SiteMap:
    """All pages in one list: the shared ones, then a range for each audience."""

    def __init__(self, pages: int) -> None:
        self.paths = list(SHARED_PAGES)
        self.searches = ["gift-card"] * len(SHARED_PAGES)
        self.owners = ["shared"] * len(SHARED_PAGES)
        self.ranges: list[range] = []
        topics = sum(len(audience.topics.split()) for audience in AUDIENCES)
        so_far = 0
        for audience in AUDIENCES:
            so_far += len(audience.topics.split())
            end = len(SHARED_PAGES) + (pages - len(SHARED_PAGES)) * so_far // topics
            self.ranges.append(range(len(self.paths), end))
            for path, search in pages_of(audience, end - len(self.paths)):
                self.paths.append(path)
                self.searches.append(search)
                self.owners.append(audience.name)
