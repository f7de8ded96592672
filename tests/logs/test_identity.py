"""Which lines a load reads, tested without Spark."""

import bz2
import gzip
import tarfile
import tempfile
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cocluster_spark.config.ingest import IngestSettings
from cocluster_spark.logs import batches, identity
from cocluster_spark.logs.clients import Hasher
from cocluster_spark.logs.files import list_files
from cocluster_spark.logs.survey import Surveyor
from tests.logs.helpers import line

SETTINGS, HASHER = IngestSettings(), Hasher("key")


class Ledger:
    """The lines that a series of loads holds, by (load, file, position)."""

    def __init__(self):
        self.lines, self.known, self.ladders, self.loads = {}, {}, [], 0

    def load(self, texts):
        self.loads += 1
        with tempfile.TemporaryDirectory() as folder:
            for number, text in enumerate(texts):
                Path(folder, f"{number}.log").write_bytes(
                    [bytes, gzip.compress, bz2.compress][(number + self.loads) % 3](text)
                )
            surveyor = Surveyor(
                SETTINGS,
                HASHER,
                identity.lengths_by_head((log.head, log.bytes_read) for log in self.known.values()),
            )
            surveys = identity.with_shared_prefixes(
                surveyor.survey_all(None, list_files(None, [folder])), surveyor, None
            )
            logs = [survey for survey in surveys if not survey.problem]
            for reading in identity.plan(logs, [*self.known.values()], lambda _: self.ladders)[0]:
                self._read(reading)
        return sorted(self.lines.values())

    def _read(self, reading):
        survey = reading.survey
        if old := reading.continues:
            del self.known[old.fingerprint]
            self.lines.pop((old.load_id, old.file, old.whole_lines + 1), None)
        with survey.file.open() as stream:
            for chunk in batches.read_chunks(stream, reading, 0):
                for position, text in enumerate(chunk.text.splitlines(), chunk.first_line):
                    self.lines[self.loads, survey.file.name, position] = position, text
        sizes = survey.size, survey.whole_bytes, survey.whole_lines
        self.known[survey.fingerprint] = identity.KnownLog(
            survey.fingerprint, survey.head, *sizes, self.loads, survey.file.name
        )
        self.ladders.append(survey.ladder)


LOGS = st.lists(
    st.lists(
        st.sampled_from([line("/a"), line("/b", 1, 2), line("/c", 2, 3, agent="M")]), min_size=1, max_size=6
    ),
    min_size=1,
    max_size=3,
)


@given(LOGS, st.data())
def test_any_series_of_loads_holds_each_line_once(logs, data):
    """Logs often start alike, are seen at any length, even within a line, and arrive in any order."""
    whole = ["".join(lines).encode() for lines in logs]
    starts = [text[: data.draw(st.integers(0, len(text)))] for text in whole for _ in range(2)]
    files, ledger = data.draw(st.permutations(whole + starts + whole[:1])), Ledger()
    while files:
        count = data.draw(st.integers(1, len(files)))
        held, files = ledger.load(files[:count]), files[count:]
    longest = {text for text in whole if not any(other != text and other.startswith(text) for other in whole)}
    assert held == sorted(pair for text in longest for pair in enumerate(text.splitlines(), 1))


def test_long_logs_that_differ_only_at_the_end_are_two():
    shared = line().encode() * 2000
    assert len(Ledger().load([shared + line("/x").encode(), shared + line("/y").encode() * 2])) == 4003


def test_fields_lines_reach_across_chunks_and_overlong_lines_are_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "CHUNK_BYTES", 50)
    monkeypatch.setattr(batches, "MAX_LINE_BYTES", 80)
    first, second = "2025-06-10 09:00:00 192.0.2.1 /a\n", "/b 192.0.2.1 2025-06-10 09:00:00\n"
    text = (
        "#Fields: date time c-ip cs-uri-stem\n"
        + first * 5
        + "#Fields: cs-uri-stem c-ip date time\n"
        + second * 5
    )
    (tmp_path / "log").write_text(text + "x" * 10_000 + "\n" + second)
    (survey,) = Surveyor(SETTINGS, HASHER).survey_all(None, list_files(None, [str(tmp_path)]))
    with survey.file.open() as stream:
        chunks = list(batches.read_chunks(stream, identity.Reading(survey), 0))
    parsed = (batches.parse_batch([chunk], pa.array(["log"]), SETTINGS, HASHER) for chunk in chunks)
    rows = [
        (row["position"], row["path"]) for one in parsed for part in one.requests for row in part.to_pylist()
    ]
    assert rows == [(n, "/a") for n in range(2, 7)] + [(n, "/b") for n in (8, 9, 10, 11, 12, 14)]
    assert max(len(chunk.text) for chunk in chunks) < 200


def test_a_file_cut_short_after_its_survey_is_noticed(tmp_path):
    (tmp_path / "log").write_text(line() * 3)
    (survey,) = Surveyor(SETTINGS, HASHER).survey_all(None, list_files(None, [str(tmp_path)]))
    (tmp_path / "log").write_text(line())
    with survey.file.open() as stream, pytest.raises(EOFError):
        list(batches.read_chunks(stream, identity.Reading(survey), 0))


def test_files_that_cannot_be_loaded_are_told_apart(tmp_path):
    text = "".join(line(f"/{number}") for number in range(100)).encode()
    contents = {
        "a": gzip.compress(text)[:-30],
        "b": bz2.compress(text)[:-30],
        "c": b"",
        "d": b"Dear diary\n",
        "e": text,
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    with tarfile.open(tmp_path / "f", "w:gz") as archive:
        archive.add(tmp_path / "e")
    surveys = Surveyor(SETTINGS, HASHER).survey_all(None, list_files(None, [str(tmp_path / "*")]))
    assert [(survey.problem or "")[:7] for survey in surveys] == [
        "damaged",
        "damaged",
        "empty",
        "not an ",
        "",
        "a tar o",
    ]


def test_logs_inside_dest_are_listed_but_its_tables_are_not(tmp_path):
    for name in ("logs/a.log", "requests/_delta_log/0.json", "requests/date=1/part.parquet"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("text")
    listed = list_files(None, [f"{tmp_path}/**/*.*"], tmp_path)
    assert [file.name for file in listed] == [str(tmp_path / "logs/a.log")]
