# Databricks notebook source
# MAGIC %md
# MAGIC # ReCoM on your own tables
# MAGIC ReCoM clusters several related types at once, here visitors and pages, and ranks them by importance.
# MAGIC It needs no logs. Columns are read by position, so their names do not matter:
# MAGIC
# MAGIC | Parameter | Columns |
# MAGIC |---|---|
# MAGIC | `views` | visitor, page, optional weight |
# MAGIC | `links`, optional | page, the page it links to, optional weight |
# MAGIC | `texts`, optional | page, its title or text |
# MAGIC
# MAGIC Each is a Delta table or a CSV or Parquet file. Leave `views` empty to try it on a made-up library.
# MAGIC On Databricks, point `out` at a Volume or a `catalog.schema`.

# COMMAND ----------

import random

import cocluster_spark as cocluster
from cocluster_spark.notebook import Notebook

notebook = Notebook(globals())
spark, show = notebook.spark, notebook.show

out = notebook.parameter("out", "cocluster-demo/recom", "Tables: a folder or catalog.schema")
views = notebook.parameter("views", "", "Table of visitor, page")
links = notebook.parameter("links", "", "Table of page, page")
texts = notebook.parameter("texts", "", "Table of page, text")
k = notebook.parameter("k", "3", "Clusters of each type, or auto")

if not views:
    draw, topics = random.Random(0), ["baking", "gardening", "sailing"]
    shelves = [[f"/{topic}/{number}" for number in range(15)] for topic in topics]
    read = [(f"reader {n}", page) for n in range(600) for page in draw.sample(shelves[n % 3], 4)]
    strays = [(f"reader {n}", draw.choice(draw.choice(shelves))) for n in range(600)]
    views = spark.createDataFrame(read + strays, ["visitor", "page"])
    cited = [(page, other) for shelf in shelves for page in shelf for other in draw.sample(shelf[:5], 2)]
    links = spark.createDataFrame(cited, ["page", "linked_page"])
    titles = [(page, f"A guide to {topics[n]}") for n, shelf in enumerate(shelves) for page in shelf]
    texts = spark.createDataFrame(titles, ["page", "title"])

# COMMAND ----------

# MAGIC %md
# MAGIC A relation is named by its two types. Add more, such as `"visitor:query"`, in the same way.

# COMMAND ----------

relations = {"visitor:page": views} | ({"page:page": links} if links else {})
content = {"page": texts} if texts else {}
run = cocluster.fit(spark, out, method="recom", relations=relations, content=content, k=k)
show(run)

# COMMAND ----------

# MAGIC %md
# MAGIC Pages have clusters of their own, numbered apart from the visitors'. The heatmap relates the two.

# COMMAND ----------

report = run.report()
show(report.charts["heatmap"])
show(report.tables["page_groups"])

# COMMAND ----------

# MAGIC %md
# MAGIC An authority is a page that hubs and important visitors lead to. One that ranks far lower by views
# MAGIC matters more than its traffic suggests. `memberships` has these scores for every object.

# COMMAND ----------

show(report.tables["authorities"])

pages = run.memberships.where("object_type = 'page' AND is_best").orderBy("importance", ascending=False)
show(pages.select("object_id", "cluster", "importance", "hub", "authority").limit(10))
