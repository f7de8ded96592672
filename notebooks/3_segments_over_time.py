# Databricks notebook source
# MAGIC %md
# MAGIC # Following segments over time
# MAGIC Fit the earlier days, name a segment, and refit on the later days to see what changed. A co-cluster keeps
# MAGIC its id and your name for it as long as its pages persist.
# MAGIC
# MAGIC Leave `logs` empty to try it on a generated shop, whose kayakers grow from 3 to 16 March 2025.
# MAGIC On Databricks, point `folder` at a Volume.

# COMMAND ----------

import cocluster_spark as cocluster
from cocluster_spark.notebook import Notebook

notebook = Notebook(globals())
spark, show = notebook.spark, notebook.show

folder = notebook.parameter("folder", "cocluster-demo", "Folder for example logs")
logs = (
    notebook.parameter("logs", "", "Access logs: a file, folder or glob") or cocluster.generate(folder).logs
)
out = notebook.parameter("out", "", "Tables: a folder or catalog.schema") or f"{folder}/segments"
split = notebook.parameter("split", "2025-03-10", "First day of the later period")

cocluster.ingest(spark, logs, out)

# COMMAND ----------

earlier = cocluster.fit(spark, out, until=split)
largest = earlier.overview()[0]["cocluster"]
earlier.name(largest, "Main audience")
show(earlier)

# COMMAND ----------

# MAGIC %md
# MAGIC Starting from the earlier run keeps its number of co-clusters, so the two compare one to one. Drop
# MAGIC `start_from` to let new ones appear.

# COMMAND ----------

later = cocluster.fit(spark, out, since=split, start_from=earlier.run_id)
report = later.report()
show(report.tables["changes"])
show(report.charts[f"shares-{later.overview()[0]['cocluster']}"])

# COMMAND ----------

# MAGIC %md
# MAGIC `assign` needs no refit. It gives every ingested session, even one of a single page, its segment in the
# MAGIC `assignments` table. Run it after each ingest, and build dashboards on that table.

# COMMAND ----------

cocluster.assign(spark, out, later)
daily = later.assignments.where("cocluster IS NOT NULL").groupBy("date").pivot("cocluster").count()
show(daily.orderBy("date"))
