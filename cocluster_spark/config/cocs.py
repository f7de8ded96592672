"""Settings of COCS."""

from typing import Literal

from pydantic import Field

from cocluster_spark.config.base import Section


class CocsSettings(Section):
    """The [fit.cocs] section. docs/cocs.md explains each key."""

    variant: Literal["mixture", "plsa", "paper"] = "mixture"
    tempering: float | None = Field(None, ge=0, le=1)  # by default, chosen on held-out sessions
    page_prior: float = Field(20, ge=0)
    background: float = Field(0.03, ge=0, lt=1)
    max_rounds: int = Field(200, ge=1)
    tolerance: float = Field(3e-4, ge=0)
