import os
import time

from cocluster_spark.cli.shared import load_pipeline
from cocluster_spark.worker import start_workers


def test_workers_warm_up_while_the_driver_goes_on(spark, tmp_path):
    def prepare():
        load_pipeline()
        for _ in range(600):
            if (tmp_path / "went-on").exists():
                return (tmp_path / f"{os.getpid()}.warm").touch()
            time.sleep(0.1)
        return None

    start_workers(spark, prepare)
    (tmp_path / "went-on").touch()
    deadline = time.monotonic() + 60
    while not (warm := list(tmp_path.glob("*.warm"))) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert warm
    assert str(os.getpid()) not in [file.stem for file in warm]
