"""Settings of `ingest`."""

import ipaddress
import re
from collections.abc import Mapping
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field

from cocluster_spark.config.base import Section, Window
from cocluster_spark.errors import InputError

# These may differ from one load to the next. DEST records all others.
PER_LOAD = {"since", "until", "max_rejected_share"}


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"{text!r} is not a regular expression: {error}") from None
    return text


def _rule(rule: tuple[str, str]) -> tuple[str, str]:
    try:
        re.sub(_pattern(rule[0]), rule[1], "")
    except (re.error, IndexError) as error:
        raise ValueError(f"{rule[1]!r} cannot replace {rule[0]!r}: {error}") from None
    return rule


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone. Use a name such as Europe/Berlin") from None
    return name


def _visitor(text: str) -> str:
    if not re.fullmatch(r"address\+agent|address|user|cookie:[^\s;=]+", text):
        raise ValueError(f"{text!r} is not one of address+agent, address, user and cookie:NAME")
    return text


def _listed(value: Any) -> Any:
    """One value stands for a list of one, and a table for its pairs."""
    if isinstance(value, Mapping):
        return list(value.items())
    return [value] if isinstance(value, str) else value


Listed = BeforeValidator(_listed)
Names = Annotated[tuple[str, ...], Listed]
Patterns = Annotated[tuple[Annotated[str, AfterValidator(_pattern)], ...], Listed]
Network = Annotated[str, AfterValidator(lambda text: str(ipaddress.ip_network(text.strip(), strict=False)))]


class EventColumns(Section):
    """The [ingest.events] section: the columns of a table of page views."""

    time: str
    visitor: str
    url: str
    session: str | None = None
    referrer: str | None = None
    agent: str | None = None
    time_format: str | None = None
    keep_visitor_ids: bool = False


class IngestSettings(Window):
    """The [ingest] section. docs/ingest.md explains each setting."""

    format: Annotated[Names, Field(min_length=1)] = ("auto",)
    timezone: Annotated[str, AfterValidator(_zone)] = "UTC"

    trusted_proxies: Annotated[tuple[Network, ...], Listed] = ()
    visitor: Annotated[str, AfterValidator(_visitor)] = "address+agent"
    bots: Patterns = ()
    gap_minutes: float = Field(30, ge=1, le=1440)
    max_session_views: int = Field(500, ge=2, le=100_000)

    # None: learn them from the first load.
    site_hosts: Names | None = None
    content_parameters: Names | None = None

    search_parameter: str | None = None
    include: Patterns = ()
    exclude: Patterns = ()
    rewrite: Annotated[tuple[Annotated[tuple[str, str], AfterValidator(_rule)], ...], Listed] = ()
    lowercase_paths: bool = False
    page_extensions: Names = ()

    events: EventColumns | None = None
    max_rejected_share: float | None = Field(None, ge=0, le=1)

    @property
    def has_named_visitors(self) -> bool:
        """Whether a cookie or a user name, where a request has one, stands for the visitor."""
        return self.events is None and not self.visitor.startswith("address")

    def recorded(self) -> str:
        return self.model_dump_json(exclude=PER_LOAD)

    def continuing(self, recorded: "IngestSettings") -> Self:
        """The recorded settings, for one more load. Any that was given must agree with them."""
        for name in sorted(self.model_fields_set - PER_LOAD):
            given, before = getattr(self, name), getattr(recorded, name)
            if given is not None and given != before:
                raise InputError(
                    f"The tables were made with {name} = {before!r}, not {given!r}. Leave the setting as it "
                    "was, or give all your logs with --rebuild to make the tables again."
                )
        return self.model_copy(update={name: value for name, value in recorded if name not in PER_LOAD})
