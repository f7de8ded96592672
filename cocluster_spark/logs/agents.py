"""User agents: which are bots, and what little of the others is stored."""

import json
import re
from functools import cache, lru_cache
from importlib.metadata import distribution
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import ua_parser

from cocluster_spark.logs import columns
from cocluster_spark.logs.columns import Text
from cocluster_spark.logs.urls import masked

MAX_AGENT = 600
REMEMBERED = 200_000

HEALTH_CHECKS = re.compile(
    r"(?i)health-?check|kube-probe|GoogleHC|^Envoy/HC|AlwaysOn|internal dummy connection"
)
# Beside the list: tools, and agents that say what they are. A bare "bot" would also match CUBOT phones.
UNLISTED = (
    r"(?i:bot/|\bbot\b|crawler|spider|scraper|feed-?(?:parser|fetcher|reader)|\brss\b|[(+; ]https?://"
    r"|^(?:java|ruby|php|python|perl|node|prometheus|blackbox|postman|guzzle))"
)
ADDRESS = re.compile(r"(?<![\w/.])\d{1,3}(?:\.\d{1,3}){3}\b")
# Importing the list's package would compile every pattern, and read it in the locale's encoding.
LIST_FILE = distribution("crawler-user-agents").locate_file("crawleruseragents/crawler-user-agents.json")
BOTS = "|".join([*(entry["pattern"] for entry in json.loads(Path(str(LIST_FILE)).read_bytes())), UNLISTED])


class Agents:
    """Remembers its verdicts, so that each distinct agent meets the list once."""

    def __init__(self, more_bots: tuple[str, ...]) -> None:
        self.more_bots = [re.compile(pattern) for pattern in more_bots]
        self.known: dict[str, tuple[str | None, str | None]] = {}

    def describe(self, agents: Text) -> list[Text]:
        """What to store of each agent, and why it is a bot (null for a person)."""
        distinct = agents.dictionary.to_pylist()
        known = self.known if len(self.known) < REMEMBERED else {}
        self.known = known
        if new := [agent for agent in distinct if agent not in known]:
            heads = [agent[:MAX_AGENT] for agent in new]
            is_listed = pc.match_substring_regex(pa.array(heads), BOTS).to_pylist() if any(heads) else heads
            known.update(zip(new, map(self._verdict, heads, map(bool, is_listed)), strict=True))
        return columns.per_distinct(known.__getitem__, agents)

    def _verdict(self, agent: str, is_listed: bool) -> tuple[str | None, str | None]:
        if HEALTH_CHECKS.search(agent):
            reason = "health check"
        elif is_listed or any(pattern.search(agent) for pattern in self.more_bots):
            reason = "agent"
        else:
            # Agents differ mostly in version numbers, which do not decide the family.
            return _family(re.sub(r"\d+", "1", agent)) if agent else None, None
        return ADDRESS.sub(":address", masked(agent))[:200], reason


@cache
def _parser() -> ua_parser.Parser:
    """Lazy, so that the many patterns for devices and systems are never compiled."""
    return ua_parser.Parser(ua_parser.BasicResolver(ua_parser.load_lazy_builtins()))


@lru_cache(maxsize=REMEMBERED)
def _family(agent: str) -> str:
    browser = _parser().parse_user_agent(agent)
    return masked(browser.family)[:60] if browser else "Other"
