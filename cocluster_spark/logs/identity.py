"""Which part of each file is new. Two files are one log only when one's text is a prefix of the other's."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from cocluster_spark.logs.survey import Survey, Surveyor

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


@dataclass(frozen=True)
class KnownLog:
    """A log as far as it has been loaded, and the load and file that read its end."""

    fingerprint: str
    head: str
    bytes_read: int
    whole_bytes: int
    whole_lines: int
    load_id: int
    file: str


@dataclass(frozen=True)
class Reading:
    """A file to read: all of it, or what follows the whole lines of the log that it `continues`."""

    survey: Survey
    continues: KnownLog | None = None

    @property
    def start(self) -> int:
        return self.continues.whole_bytes if self.continues else 0

    @property
    def size(self) -> int:
        return self.survey.size - self.start


def lengths_by_head(logs: Iterable[tuple[str, int]]) -> dict[str, list[int]]:
    lengths = defaultdict(list)
    for head, length in logs:
        lengths[head].append(length)
    return dict(lengths)


def with_shared_prefixes(
    surveys: Sequence[Survey], surveyor: Surveyor, spark: "SparkSession | None"
) -> list[Survey]:
    """The surveys, after a second look at each file that another of them may be the start of."""
    by_head = defaultdict(list)
    for survey in surveys:
        by_head[survey.head].append(survey)
    pairs = [
        (short, long)
        for short in surveys
        if short.size
        for long in (by_head[short.head] if short.head else surveys)
        if long.size > short.size and long.ladder.startswith(short.ladder)
    ]
    if not pairs:
        return list(surveys)
    known = ((head, length) for head, lengths in surveyor.lengths.items() for length in lengths)
    lengths = lengths_by_head([*known, *((short.head, short.size) for short, _ in pairs)])
    longer = {long.file.name: long.file for _, long in pairs}
    again = {
        survey.file.name: survey
        for survey in replace(surveyor, lengths=lengths).survey_all(spark, [*longer.values()])
    }
    return [again.get(survey.file.name, survey) for survey in surveys]


def plan(
    surveys: Sequence[Survey], known: Sequence[KnownLog], ladders_of: Callable[[set[str]], Sequence[bytes]]
) -> tuple[list[Reading], list[Survey]]:
    """The files to read, and the copies, which hold nothing new. `ladders_of` fetches known logs' ladders.

    What is loaded in the end is each text that is not a prefix of another, whatever the order of arrival.
    """
    open_ends = {log.fingerprint: log for log in known}
    covered = set(open_ends)
    longest: dict[str, int] = defaultdict(int)
    for log in known:
        for head in (log.head, ""):
            longest[head] = max(longest[head], log.bytes_read)
    # The text of a known log may be gone, so only its ladder can tell whether a shorter file is its start.
    shorter = {
        s.fingerprint: s.head for s in surveys if s.size < longest[s.head] and s.fingerprint not in covered
    }
    ladders = ladders_of(set(shorter.values())) if shorter else []

    readings, copies = [], []
    for survey in sorted(surveys, key=lambda survey: (-survey.size, survey.file.name)):
        is_old_start = survey.fingerprint in shorter and any(
            ladder.startswith(survey.ladder) for ladder in ladders
        )
        if survey.fingerprint in covered or is_old_start:
            copies.append(survey)
            continue
        start = next((prefix for prefix in survey.prefixes if prefix in open_ends), "")
        readings.append(Reading(survey, open_ends.pop(start, None)))
        covered |= {survey.fingerprint, *survey.prefixes}
    return sorted(readings, key=lambda reading: reading.survey.file.name), copies
