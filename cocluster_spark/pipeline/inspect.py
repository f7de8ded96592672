"""`inspect`: what `ingest` would make of a sample of the logs. Nothing is stored."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from cocluster_spark.config.ingest import IngestSettings
from cocluster_spark.errors import InputError
from cocluster_spark.logs import columns
from cocluster_spark.logs.batches import parse_batch
from cocluster_spark.logs.builtin import candidates
from cocluster_spark.logs.clients import Hasher
from cocluster_spark.logs.files import list_files, printable
from cocluster_spark.logs.learning import learn_from_logs, sample_chunks, sample_sizes
from cocluster_spark.logs.survey import EMPTY, Surveyor, nothing_to_read

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

TOP = 15
VISITORS_TO_SHOW = 2


@dataclass(frozen=True)
class Inspection:
    """Counts are of the sample. `top_agents` and `top_pages` count the page views that pass all filters."""

    files: int
    formats: dict[str, str]
    files_left_out: dict[str, str]
    lines: int
    kinds: dict[str, int]
    rejects: dict[str, int]
    first_rejects: list[str]
    top_agents: dict[str, int]
    top_pages: dict[str, int]
    site_hosts: list[str]
    content_parameters: list[str]
    warnings: list[str]


def inspect(spark: "SparkSession | None", logs: Sequence[str], settings: IngestSettings) -> Inspection:
    """Reads the sample that a first load learns from. Only a URI needs `spark`."""
    if settings.events:
        raise InputError("inspect reads log files. For an event table, ingest a short window with --since.")
    candidates(settings.format)
    files, hasher = list_files(spark, logs), Hasher("")
    sizes = sample_sizes(files)
    surveyor = Surveyor(settings, hasher, samples=sizes, only_samples=True)
    surveys = surveyor.survey_all(spark, [file for file in files if file.name in sizes])
    chunks = sample_chunks(surveys)
    if not chunks:
        raise nothing_to_read(surveys)
    settings = learn_from_logs(surveys, settings)
    names = [printable(survey.file.name) for survey in surveys]
    batch = parse_batch(chunks, pa.array(names), settings, hasher)
    tally = batch.tally

    agents, pages, viewers = Counter[str](), Counter[str](), set[tuple[str, str]]()
    for requests in batch.requests:
        views = requests.filter(columns.where(requests["kind"], lambda kinds: pc.equal(kinds, "page")))
        agents += columns.counts(views["agent"])
        pages += columns.counts(views["page"])
        viewers.update(zip(views["page"].to_pylist(), views["visitor_id"].to_pylist(), strict=True))
    visitors = Counter(page for page, _ in viewers)
    shown = [(page, count) for page, count in pages.most_common() if visitors[page] >= VISITORS_TO_SHOW]
    return Inspection(
        files=len(files),
        formats=dict(
            sorted({names[file]: name for (file, name), _ in tally.formats.most_common()[::-1]}.items())
        ),
        files_left_out={
            name: s.problem
            for name, s in zip(names, surveys, strict=True)
            if s.problem and s.problem != EMPTY
        },
        lines=tally.lines.total(),
        kinds=dict(tally.kinds.most_common()),
        rejects=dict(tally.rejects().most_common()),
        first_rejects=[
            "{file}, line {position}: {reason}".format(**row) for row in batch.rejects[:5].to_pylist()
        ],
        top_agents=dict(agents.most_common(TOP)),
        top_pages=dict(shown[:TOP]),
        site_hosts=list(settings.site_hosts or ()),
        content_parameters=list(settings.content_parameters or ()),
        warnings=tally.warnings(settings),
    )
