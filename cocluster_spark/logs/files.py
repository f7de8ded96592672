"""Finding log files, and opening them wherever a task runs.

A plain path is opened as a file, which lets us stream any size and see a damaged archive for what it is.
A URI is read by Spark, so that the cluster's credentials apply. Either way the rest sees a stream of bytes.
"""

import bz2
import glob
import gzip
import hashlib
import io
import lzma
import os
import re
import stat
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import pyarrow as pa

from cocluster_spark.errors import InputError
from cocluster_spark.places import as_glob, is_uri, on_databricks
from cocluster_spark.worker import map_batches

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

MAX_REMOTE_BYTES = 2_000_000_000  # Spark hands over a file as one value.
OPENERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError)


@dataclass(frozen=True)
class LogFile:
    """`stamp` changes when the file does. A local file keeps it when it is only renamed."""

    name: str
    size: int
    stamp: str
    is_remote: bool = False
    content: pa.Buffer | None = field(default=None, repr=False, compare=False)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The text, unpacked if the first bytes show an archive."""
        with Path(self.name).open("rb") if self.content is None else _in_memory(self.content) as stored:
            magic = stored.read(6)
            stored.seek(0)
            opener = next((opener for start, opener in OPENERS.items() if magic.startswith(start)), None)
            yield opener(stored) if opener else stored


def is_remote(name: str) -> bool:
    # On Databricks only Spark is sure to reach Volumes and mounts from every task.
    return is_uri(name) or on_databricks()


def printable(name: str) -> str:
    """A file's name as it is stored and shown, whatever bytes it has."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in name)


def list_files(spark: "SparkSession | None", names: Sequence[str], skip: Path | None = None) -> list[LogFile]:
    """The files under each of `names`, which are files, folders or globs, but not the tables in `skip`."""
    files: dict[str, LogFile] = {}
    for name in names:
        found = _list_remote(spark, name) if spark and is_remote(name) else _list_local(name, skip)
        if not found:
            raise InputError(
                f"There is no file at {name}. Check the path; a cluster's storage needs its URI."
            )
        files |= {file.name: file for file in found}
    return [files[name] for name in sorted(files)]


def _list_local(name: str, skip: Path | None) -> list[LogFile]:
    given = Path(name).expanduser().absolute()
    roots = [given] if given.exists() else map(Path, glob.glob(str(given), recursive=True))  # noqa: PTH207
    files = []
    for path in (path for root in roots for path in _walk(root, skip)) if name.strip() else ():
        try:
            facts = path.stat()
        except FileNotFoundError:  # A dead link, or rotated away just now.
            continue
        if stat.S_ISREG(facts.st_mode):
            place = (facts.st_dev, facts.st_ino) if facts.st_ino else path
            files.append(LogFile(str(path), facts.st_size, _stamp(place, facts.st_size, facts.st_mtime_ns)))
    return files


def _walk(root: Path, skip: Path | None) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot list {error.filename}: {error.strerror}. Grant access, or name other logs.")

    if not root.is_dir():
        # A glob may match the files of DEST's own tables.
        if not any(parent.parent == skip and (parent / "_delta_log").is_dir() for parent in root.parents):
            yield root
        return
    for parent, folders, names in os.walk(root, onerror=refuse):
        folders[:] = [name for name in folders if name[0] != "." and Path(parent, name) != skip]
        if "_delta_log" in folders:
            folders.clear()
        else:
            yield from (Path(parent, name) for name in names if name[0] != ".")


def _list_remote(spark: "SparkSession", name: str) -> list[LogFile]:
    try:
        listing = spark.read.format("binaryFile").option("recursiveFileLookup", "true").load(name)
        rows = listing.selectExpr("path", "length", "unix_millis(modificationTime)").collect()
    except Exception as error:
        if "PATH_NOT_FOUND" in str(error):
            return []
        if "URISyntaxException" in str(error):
            raise InputError(
                f"Spark cannot open a file in {name}: its name has a colon. Rename it."
            ) from None
        if re.search("No FileSystem for scheme|ClassNotFoundException", str(error)):
            raise InputError(
                f"Spark has no connector for {name}. Add its JAR to spark.jars.packages."
            ) from None
        raise
    for path, size, _ in rows:
        if size > MAX_REMOTE_BYTES:
            raise InputError(
                f"{path} has {size:,} bytes, and a file behind a URI may have {MAX_REMOTE_BYTES:,}. Compress or "
                "split it, or mount the storage and give a plain path, which has no limit."
            )
    return [LogFile(path, size, _stamp(path, size, time), True) for path, size, time in rows]


def _stamp(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:24]


def _in_memory(content: pa.Buffer) -> IO[bytes]:
    return io.BufferedReader(pa.BufferReader(content))


Task = Callable[[Iterable[LogFile]], Iterator[pa.RecordBatch]]


def map_files(
    spark: "SparkSession", groups: Sequence[Sequence[LogFile]], task: Task, schema: pa.Schema | str
) -> "DataFrame":
    """Run `task` on the executors: once for each group of local files, and as Spark groups remote ones."""
    local = [files for group in groups if (files := [file for file in group if not file.is_remote])]
    remote = {file.name: file for group in groups for file in group if file.is_remote}

    def on_local(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return task(file for batch in batches for index in batch["id"].to_pylist() for file in local[index])

    def on_remote(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        pairs = (pair for batch in batches for pair in zip(batch["path"], batch["content"], strict=True))
        return task(replace(remote[path.as_py()], content=content.as_buffer()) for path, content in pairs)

    frame = map_batches(spark.range(0, len(local), 1, max(len(local), 1)), on_local, schema)
    if not remote:
        return frame
    contents = spark.read.format("binaryFile").load([as_glob(name) for name in remote])
    from_remote = map_batches(contents.select("path", "content"), on_remote, schema)
    return frame.union(from_remote) if local else from_remote


def grouped(files: Sequence[LogFile], sizes: Sequence[int], limit: float) -> list[list[LogFile]]:
    """Runs of neighbouring files of about `limit` bytes. Neighbours mostly hold the same dates."""
    groups: dict[int, list[LogFile]] = {}
    before = 0
    for file, size in zip(files, sizes, strict=True):
        groups.setdefault(int((before + size / 2) // limit), []).append(file)
        before += size
    return list(groups.values())
