"""`cocluster run` on the NASA log beside a bare Spark session that writes one tiny Delta table.

python -m benchmarks.small_run
"""

import subprocess
import sys
import tempfile
from functools import partial

from benchmarks.harness import DATA, show, timed

BARE = """
import sys
from cocluster_spark.session import get_session
get_session().range(5).write.format("delta").save(sys.argv[1])
"""
RUN = ["-m", "cocluster_spark", "run", DATA / "nasa"]
JOBS = {"bare session": ["-c", BARE], "run -k 20": [*RUN, "-k", "20", "--out"]}

if __name__ == "__main__":
    rows = []
    for name, arguments in JOBS.items():
        with tempfile.TemporaryDirectory() as out:
            command = [sys.executable, *arguments, out]
            seconds, _ = timed(partial(subprocess.run, command, check=True, capture_output=True))
        rows.append({"job": name, "seconds": seconds})
    show("Whole processes, Spark's start included", rows)
