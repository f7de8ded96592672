"""What every section of the settings shares: strict keys, readable errors and times."""

import difflib
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from cocluster_spark.errors import InputError


def _as_utc(value: Any) -> datetime:
    """Only ISO 8601, so that neither 03/04/2025 nor a bare number is guessed at. Without an offset it is UTC."""
    try:
        time = datetime.fromisoformat(str(value).strip())
    except ValueError:
        raise ValueError(
            f"{value!r} is not a date. Write it as 2025-03-31 or 2025-03-31T09:00+02:00"
        ) from None
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


Time = Annotated[datetime, BeforeValidator(_as_utc)]


class Section(BaseModel):
    """A group of settings. Build one with `parse` or `updated`, which raise `InputError`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        known = list(cls.model_fields)
        spelled = {str(key).strip().lower().replace("-", "_"): value for key, value in values.items()}
        if len(spelled) < len(values):
            raise ValueError("a setting is given twice, in two spellings. Keep one")
        for key in spelled:
            if key not in known:
                nearest = difflib.get_close_matches(key, known, n=1)
                advice = f"Did you mean {nearest[0]!r}?" if nearest else f"Known here: {', '.join(known)}."
                for name, field in cls.model_fields.items():
                    if isinstance(field.default, Section) and key in type(field.default).model_fields:
                        advice = f"It belongs under [{name}]."
                raise ValueError(f"unknown setting {key!r}. {advice}")
        return spelled

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError("\n".join(map(_explain, error.errors()))) from None

    def updated(self, **values: Any) -> Self:
        """These settings with `values` on top. None, an absent flag, changes nothing."""
        return self.parse(_merge(self.model_dump(exclude_unset=True), values))


class Window(Section):
    """From `since` up to but not including `until`."""

    since: Time | None = None
    until: Time | None = None

    @model_validator(mode="after")
    def _is_not_empty(self) -> Self:
        if self.since and self.until and self.since >= self.until:
            raise ValueError("`since` must be before `until`, which is not part of the window")
        return self


def _merge(base: Mapping[str, Any], top: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in top.items():
        if isinstance(value, Mapping):
            below = merged.get(key)
            value = _merge(below if isinstance(below, Mapping) else {}, value) or None
        if value is not None:
            merged[key] = value
    return merged


def _explain(problem: Mapping[str, Any]) -> str:
    where = ".".join(map(str, problem["loc"]))
    if problem["type"] == "value_error":
        return f"Settings{where and ', at ' + where}: {problem['ctx']['error']}"
    return f"Setting {where} = {problem['input']!r}: {problem['msg']}."
