"""Settings of `fit`."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from cocluster_spark.config.base import Window
from cocluster_spark.config.cocs import CocsSettings
from cocluster_spark.config.ingest import Names
from cocluster_spark.config.recom import RecomSettings

MAX_K = 1000
K = Annotated[int, Field(ge=1, le=MAX_K)]
Engine = Literal["auto", "local", "spark"]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


class FitSettings(Window):
    """The [fit] section. docs/settings.md explains each key."""

    method: Literal["cocs", "recom", "spectral"] = "cocs"
    # Clusters of the big type; for ReCoM also of every type that `k_by_type` leaves out.
    k: K | Literal["auto"] = "auto"
    k_by_type: dict[str, K] = Field(default_factory=dict)
    seed: Seed = 0
    engine: Engine = "auto"
    partitions: int | None = Field(None, ge=1, le=100_000)
    weight: Literal["hits", "binary", "time"] = "hits"
    # A page is fitted if this many sessions, and this many visitors, saw it.
    min_sessions: int = Field(5, ge=1)
    min_visitors: int = Field(3, ge=1)
    # A session is fitted if it has this many of those pages.
    min_pages: int = Field(2, ge=1)
    mu: float = Field(0.5, gt=0, le=1)
    diagnostics: bool = True
    # A quality gate: a less stable run is stored as failed, and `assign` never picks it.
    min_stability: float | None = Field(None, ge=0, le=1)
    # A run id, or "latest".
    start_from: str | None = None
    keep_ids: bool = True
    # The report says how often each co-cluster reaches these pages.
    goals: Names = ()
    cocs: CocsSettings = CocsSettings()
    recom: RecomSettings = RecomSettings()

    @field_validator("k", mode="before")
    @classmethod
    def _number_or_auto(cls, k: object) -> object:
        if k != "auto" and not (str(k).isdecimal() and 1 <= int(str(k)) <= MAX_K):
            raise ValueError(f"K is {k!r}, but must be auto or a whole number from 1 to {MAX_K}")
        return k

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.min_stability is not None and not self.diagnostics:
            raise ValueError("`min_stability` needs the diagnostics, which measure it. Drop one of the two")
        if self.start_from and self.method != "cocs":
            raise ValueError(f"only cocs can start from an earlier run. Drop `start_from` for {self.method}")
        if self.method == "cocs" and self.cocs.variant == "paper" and self.engine == "spark":
            raise ValueError(
                "the paper's EM keeps a mixture for every session, so it runs in process only. "
                "Use --engine local, or --variant plsa on Spark"
            )
        return self
