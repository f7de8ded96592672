"""Settings of `fit`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cocluster_spark.config.base import Section, Time
from cocluster_spark.config.recom import RecomSettings

MAX_K = 1000
K = Annotated[int, Field(ge=1, le=MAX_K)]


class FitSettings(Section):
    """The [fit] section. docs/settings.md explains each key."""

    method: Literal["cocs", "recom", "spectral"] = "cocs"
    # Clusters of the big type; for ReCoM also of every type that `k_by_type` leaves out.
    k: K | Literal["auto"] = "auto"
    k_by_type: dict[str, K] = Field(default_factory=dict)
    seed: int = Field(0, ge=0, lt=2**32)
    engine: Literal["auto", "local", "spark"] = "auto"
    partitions: int | None = Field(None, ge=1, le=100_000)
    since: Time | None = None
    until: Time | None = None
    weight: Literal["hits", "binary", "time"] = "binary"
    # A page is fitted if this many sessions, and this many visitors, saw it.
    min_sessions: int = Field(5, ge=1)
    min_visitors: int = Field(3, ge=1)
    # A session is fitted if it has this many of those pages.
    min_pages: int = Field(2, ge=1)
    mu: float = Field(0.5, gt=0, le=1)
    diagnostics: bool = True
    recom: RecomSettings = RecomSettings()

    @model_validator(mode="after")
    def _window_is_not_empty(self) -> Self:
        if self.since and self.until and self.since >= self.until:
            raise ValueError("`since` must be before `until`, which is not part of the window")
        return self
