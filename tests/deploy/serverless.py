"""The command line as a wheel task runs it on Databricks serverless, with that platform's refusals."""

import os
import sys
from importlib.metadata import entry_points
from types import SimpleNamespace

from pyspark.errors import AnalysisException
from pyspark.sql.connect.conf import RuntimeConf
from pyspark.sql.connect.dataframe import DataFrame
from pyspark.sql.connect.session import SparkSession


def refuse(*_, **__):
    raise AnalysisException("[NOT_SUPPORTED_WITH_SERVERLESS] This is not supported on serverless compute.")


for name in ("cache", "persist", "unpersist", "checkpoint", "localCheckpoint"):
    setattr(DataFrame, name, refuse)
RuntimeConf.set = SparkSession.stop = refuse

os.environ["DATABRICKS_RUNTIME_VERSION"] = "client.4.0"
secrets = {("cocluster", "key"): os.environ.pop("COCLUSTER_KEY")}
dbutils = SimpleNamespace(secrets=SimpleNamespace(get=lambda scope, key: secrets[scope, key]))
sys.modules["databricks.sdk.runtime"] = SimpleNamespace(dbutils=dbutils)

try:
    entry_points(group="console_scripts")["cocluster"].load()()
except SystemExit as leaving:
    sys.exit(leaving.code or "Databricks counts even sys.exit(0) as a failure")
