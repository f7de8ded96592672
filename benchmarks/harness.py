"""What the benchmarks share: timing, the command line and the printed table."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.inputs import KEPT

_outputs = tempfile.TemporaryDirectory(prefix="cocluster-bench-", dir=KEPT)


def timed(work, *arguments, **keywords):
    """The seconds that `work` took, and its result."""
    started = time.perf_counter()
    result = work(*arguments, **keywords)
    return time.perf_counter() - started, result


def seconds_a_round(run_rounds, few, many):
    """The cost of one more round, which leaves out set-up."""
    return (timed(run_rounds, many)[0] - timed(run_rounds, few)[0]) / (many - few)


def new_folder():
    """An empty folder that is removed when the benchmark ends."""
    return Path(tempfile.mkdtemp(dir=_outputs.name))


def main(about, *parts):
    """Run the parts that the command line names, or all. Each gives rows, and its docstring is their title."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(by_name)}")
    for name in parser.parse_args().parts or by_name:
        if name not in by_name:
            parser.error(f"there is no part {name}. Choose from {', '.join(by_name)}")
        rows = []
        for row in by_name[name]():
            print(row, file=sys.stderr)  # A table can take half an hour.
            rows.append(row)
        show(by_name[name].__doc__, rows)


def show(title, rows):
    """Print rows of dicts as a Markdown table."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    cells = [[row.get(name, "") for name in columns] for row in rows]
    lines = [
        columns,
        ["---"] * len(columns),
        *([f"{c:.4g}" if isinstance(c, float) else c for c in row] for row in cells),
    ]
    print(f"\n{title}\n", *("| " + " | ".join(map(str, line)) + " |" for line in lines), sep="\n", flush=True)
