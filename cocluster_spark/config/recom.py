"""Settings of ReCoM."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cocluster_spark.config.base import Section

Share = Annotated[float, Field(gt=0, lt=1)]


class Weights(Section):
    """One type's alpha, beta and gamma. Only their ratios matter."""

    content: float = Field(0, ge=0)
    intra: float = Field(0, ge=0)
    inter: float = Field(0, ge=0)

    @model_validator(mode="after")
    def _some_part_counts(self) -> Self:
        if not (self.content or self.intra or self.inter):
            raise ValueError("all weights are 0. Raise `content`, `intra` or `inter`")
        return self


class RecomSettings(Section):
    """The [fit.recom] section. docs/recom.md explains each key."""

    big_type: str | None = None
    similarity: Literal["balanced", "paper"] = "balanced"
    weights: dict[str, Weights] = Field(default_factory=dict)
    importance: Literal["damped", "raw", "none"] = "damped"
    # By type, the b of HITS: the share of a score that comes from links within the type.
    hits_intra: dict[str, Share] = Field(default_factory=dict)
    max_rounds: int = Field(30, ge=1, le=1000)
    # The fit has settled when a round moves at most this share of each type's objects.
    tolerance: float = Field(0.005, ge=0, lt=1)
