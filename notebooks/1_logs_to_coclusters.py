# Databricks notebook source
# MAGIC %md
# MAGIC # From access logs to co-clusters
# MAGIC A co-cluster is a group of sessions together with the pages that set it apart. This notebook reads a
# MAGIC site's logs, finds its co-clusters and looks into one.
# MAGIC
# MAGIC Leave `logs` empty to try it on a generated shop. On Databricks, point `folder` at a Volume.

# COMMAND ----------

import cocluster_spark as cocluster
from cocluster_spark.notebook import Notebook

notebook = Notebook(globals())
spark, show = notebook.spark, notebook.show

folder = notebook.parameter("folder", "cocluster-demo", "Folder for example logs and the report")
logs = notebook.parameter("logs", "", "Access logs: a file, folder or glob")
out = notebook.parameter("out", "", "Tables: a folder or catalog.schema") or f"{folder}/tables"
goal = notebook.parameter("goal", "", "A page that counts as success")

if not logs:
    site = cocluster.generate(folder)
    logs, goal = site.logs, goal or site.goal

# COMMAND ----------

# MAGIC %md
# MAGIC `run` ingests the logs, drops bots and assets, cuts sessions, chooses the number of co-clusters and
# MAGIC fits them. Run it again tomorrow and it reads only the new lines.

# COMMAND ----------

run = cocluster.run(spark, logs, out, goals=[goal] if goal else [], html=f"{folder}/report.html")
show(run)

# COMMAND ----------

# MAGIC %md
# MAGIC Every table and chart of the report has a name. In the heatmap, a number well above 1 means that a row's
# MAGIC sessions favour a column's pages.

# COMMAND ----------

report = run.report()
show(report.tables["funnel"])
show(report.charts["heatmap"])

# COMMAND ----------

# MAGIC %md
# MAGIC The largest co-cluster: its pages against the whole site, and then its sessions as a DataFrame, to join
# MAGIC with your own data.

# COMMAND ----------

largest = run.overview()[0]["cocluster"]
show(report.tables["pages"].of(largest))

sessions = spark.sql(report.sql[largest])
show(sessions.groupBy("entry_page").count().orderBy("count", ascending=False).limit(5))

# COMMAND ----------

# MAGIC %md
# MAGIC The whole report. It is also in `report.html`, one file that you can send on.

# COMMAND ----------

show(report)
