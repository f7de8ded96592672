"""Spark's failures as short messages, each with the exit code that tells a scheduler whether to try again."""

import re
import traceback

from cocluster_spark.errors import CoclusterError, InputError, RetryableError

SPARK_PACKAGES = ("pyspark", "py4j", "grpc", "delta")
MAX_CAUSE_LENGTH = 400

# A Java or Python exception as a trace names it. The last one in a trace is the root cause.
THROWN = re.compile(r"^(?:Caused by: |: )?(?:[\w$]+\.)*([\w$]*(?:Exception|Error)(?:: .*)?)$", re.MULTILINE)

# The first match decides. A lost executor may be the effect of a cause above it.
KINDS: list[tuple[str, type[CoclusterError], str]] = [
    (
        r"find the data source: delta|DELTA_CONFIGURE_SPARK_SESSION|ClassNotFoundException: \S*\.delta\.",
        InputError,
        "This Spark has no Delta Lake. Submit with --properties-file conf/spark-defaults.conf.",
    ),
    (
        r"No FileSystem for scheme|ClassNotFoundException: Class \S*FileSystem",
        InputError,
        "Spark has no connector for that storage. Add its JAR to spark.jars.packages.",
    ),
    (
        r"ModuleNotFoundError|PYTHON_VERSION_MISMATCH|Cannot run program \S*python",
        InputError,
        "The executors need the driver's Python and packages. Ship them with --archives: docs/spark-submit.md.",
    ),
    (
        r"AccessDenied|AccessControlException|Permission denied|PERMISSION_DENIED|INSUFFICIENT_PERMISSIONS"
        r"|NoAuthWithAWS|NoAwsCredentials|NoSuchBucket|UnknownStoreException|SCHEMA_NOT_FOUND",
        InputError,
        "Check that the logs and the destination exist, and that Spark's credentials reach them.",
    ),
    (
        r"OutOfMemoryError|MemoryError|maxResultSize|exceeding (physical )?memory limits|OOMKilled",
        CoclusterError,
        "Give Spark more memory, or choose a smaller -k or a shorter window.",
    ),
    (
        r"Concurrent\w+Exception|DELTA_CONCURRENT|(Protocol|Metadata)ChangedException",
        RetryableError,
        "Another job wrote to the same table. Run the command again.",
    ),
    (
        r"ExecutorLostFailure|FetchFailed|Python worker exited unexpectedly|Master removed our application"
        r"|SparkContext (was|has been) shut ?down|stopped SparkContext|masters are unresponsive"
        r"|Py4JNetworkError|Py4JError: An error occurred|Connection ?(?i:refused|reset)|TimeoutException"
        r"|UnknownHostException|UNAVAILABLE|RETRIES_EXCEEDED|INVALID_HANDLE\.SESSION|SlowDown|Status Code: 5\d\d"
        r"|No space left on device",
        RetryableError,
        "This may pass: run the command again.",
    ),
]


def explain(error: Exception) -> CoclusterError | None:
    """What to tell the user about a failure that Spark raised; None for any other."""
    modules = [type(error).__module__]
    if isinstance(error, ConnectionError):  # As Py4J reports a JVM that has died.
        modules += [frame.f_globals["__name__"] for frame, _ in traceback.walk_tb(error.__traceback__)]
    if not any(module.partition(".")[0] in SPARK_PACKAGES for module in modules):
        return None
    text = "".join(traceback.format_exception_only(error))
    kind, remedy = next(
        ((kind, remedy) for pattern, kind, remedy in KINDS if re.search(pattern, text)), (CoclusterError, "")
    )
    causes = [cause for cause in THROWN.findall(text) if cause.partition(":")[2].strip()]
    cause = causes[-1] if causes else " ".join(text.split())
    advice = f"{remedy} --verbose shows the whole trace.".strip()
    return kind(f"Spark failed: {cause[:MAX_CAUSE_LENGTH]}\n{advice}")
