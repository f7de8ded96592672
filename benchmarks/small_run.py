"""`cocluster run` on the NASA log beside a bare Spark session that writes one tiny Delta table.

Both have the same settings.
"""

import statistics
import subprocess
import sys

from benchmarks.harness import main, new_folder, timed
from benchmarks.inputs import DATA

BARE = """
import sys
from cocluster_spark.session import get_session
get_session(is_small=True).range(5).write.format("delta").save(sys.argv[1])
"""
RUN = ["-m", "cocluster_spark", "run", DATA / "nasa"]
JOBS = {
    "bare session": ["-c", BARE],
    "run -k 20": [*RUN, "-k", "20", "--out"],
    "--help": [*RUN, "--help", "--out"],
}


def processes():
    """Whole processes, Spark's start included: the median of three"""
    for name, arguments in JOBS.items():
        commands = ([sys.executable, *arguments, new_folder()] for _ in range(3))
        runs = [timed(subprocess.run, command, check=True, capture_output=True)[0] for command in commands]
        yield {"job": name, "seconds": statistics.median(runs)}


if __name__ == "__main__":
    main(__doc__, processes)
