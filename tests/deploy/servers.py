"""A standalone cluster and a Spark Connect server from pyspark's own distribution. The benchmarks use them too."""

import shutil
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyspark
from delta import configure_spark_with_delta_pip
from pyspark.sql import SparkSession

from tests.deploy.processes import JOB, ROOT, free_port, logged, run, serving


def spark_defaults(folder, *packages, **more):
    """A copy of conf/spark-defaults.conf in `folder`, set for this Spark and a small machine."""
    delta = configure_spark_with_delta_pip(SparkSession.Builder())._options["spark.jars.packages"]
    settings = {
        "spark.jars.packages": ",".join([delta, *packages]),
        "spark.jars.ivy": Path.home() / (".ivy2" if pyspark.__version__ < "4" else ".ivy2.5.2"),
        "spark.driver.memory": "2g",
        "spark.sql.shuffle.partitions": 2,
        "spark.databricks.delta.snapshotPartitions": 1,
        "spark.sql.sources.parallelPartitionDiscovery.parallelism": 2,
        "spark.ui.enabled": "false",
        **more,
    }
    path = folder / "spark-defaults.conf"
    lines = (f"{name} {value}\n" for name, value in settings.items())  # The last value of a name counts.
    path.write_text("".join([(ROOT / "conf" / path.name).read_text(), *lines]))
    return path


class Cluster:
    def __init__(self, url, workers):
        self.url = url
        self.workers = workers

    def submit(self, defaults, *options):
        """The command, up to cocluster's own arguments. The job is copied out of the checkout."""
        job = shutil.copy(JOB, defaults.parent)
        both = "spark.scheduler.minRegisteredResourcesRatio=1", "spark.cores.max=2"
        settings = [word for setting in both for word in ("--conf", setting)]
        return ["spark-submit", "--master", self.url, "--properties-file", defaults, *settings, *options, job]

    def executors(self):
        parents = ",".join(str(worker.pid) for worker in self.workers)
        return [int(pid) for pid in run(["pgrep", "-P", parents, "java"])[0].split()]


@contextmanager
def standalone(folder, env):
    """A master and two workers, each with one core and 2 GB. They know neither the key nor a Python."""
    port = free_port()
    url, local = f"spark://127.0.0.1:{port}", ["--host", "127.0.0.1", "--webui-port", 0]
    env = {name: value for name, value in env.items() if name not in ("COCLUSTER_KEY", "PYSPARK_PYTHON")}
    env["SPARK_MASTER_OPTS"] = "-Dspark.master.rest.enabled=false"
    master = ["spark-class", "org.apache.spark.deploy.master.Master", *local, "--port", port]
    worker = ["spark-class", "org.apache.spark.deploy.worker.Worker", *local, "--cores", 1, "--memory", "2g"]
    with ExitStack() as stack:
        stack.enter_context(serving(master, folder / "master.log", port, env=env))
        workers = [
            stack.enter_context(logged([*worker, "-d", folder / name, url], folder / f"{name}.log", env=env))
            for name in ("first", "second")
        ]
        yield Cluster(url, workers)


@contextmanager
def connect_server(defaults, env):
    """The URL of a server with two cores. It works in the folder of the file `defaults`."""
    port = free_port()
    binding = "spark.connect.grpc.binding.address=127.0.0.1", f"spark.connect.grpc.binding.port={port}"
    command = [
        *("spark-submit", "--master", "local[2]", "--properties-file", defaults),
        *(word for setting in binding for word in ("--conf", setting)),
        *("--class", "org.apache.spark.sql.connect.service.SparkConnectServer", "spark-internal"),
    ]
    with serving(command, defaults.parent / "server.log", port, env=env):
        yield f"sc://127.0.0.1:{port}"
