"""ReCoM's quality with default settings, beside flat k-means: python -m benchmarks.recom_quality [PART...]

The parts are labelled, generated and nasa. Each figure is a mean over five seeds.
"""

import sys
import tempfile

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score as nmi
from sklearn.metrics.cluster import contingency_matrix
from threadpoolctl import threadpool_limits

from benchmarks.harness import show
from benchmarks.inputs import DATA
from cocluster_spark.blocks.local import LocalBlocks
from cocluster_spark.config.fit import FitSettings
from cocluster_spark.config.ingest import IngestSettings
from cocluster_spark.config.recom import RecomSettings
from cocluster_spark.evaluation.entropy import entropy
from cocluster_spark.evaluation.link_likelihood import baselines, log_likelihood, split_links
from cocluster_spark.frames import to_arrow
from cocluster_spark.models.graph import Graph
from cocluster_spark.models.kmeans import tf_idf, unit_rows
from cocluster_spark.models.recom import fit_recom
from cocluster_spark.pipeline.ingest import ingest
from cocluster_spark.pipeline.recom_graph import PackedGraph, Tables
from cocluster_spark.pipeline.recom_logs import log_tables
from cocluster_spark.pipeline.recom_text import text_matrix
from cocluster_spark.pipeline.window import LogWindow
from cocluster_spark.session import get_session
from cocluster_spark.sources import read_content, read_relation
from cocluster_spark.store.delta import Store
from cocluster_spark.store.scratch import Scratch
from cocluster_spark.synthetic.recom import generate_traffic

SEEDS = range(5)
PAPER = RecomSettings(similarity="paper", importance="raw")
# folder: the labelled type, its K, and the relations
LABELLED = {
    "acm": ("paper", 3, {("paper", "author"): "paper_author.csv", ("paper", "subject"): "paper_subject.csv"}),
    "wikispeedia": (
        "page",
        15,
        {("session", "page"): "session_page.csv.gz", ("page", "page"): "page_page.csv.gz"},
    ),
}


def recom_labels(blocks, graph, ks, settings, seed):
    fitted = fit_recom(blocks, graph, ks, settings, seed, graph.related[0])
    sides = {name: placement.scores.argmax(axis=1) for name, placement in fitted.sides.items()}
    return sides | {graph.big: fitted.model.labels(blocks.whole)}


def flat_features(links, text=None):
    """The ways to give k-means one flat vector an object."""
    found = {"links": unit_rows(links), "tf-idf links": tf_idf(links, links.getnnz(axis=0), links.shape[0])}
    if text is not None:
        found |= {
            "text": text,
            "text and links": unit_rows(sparse.hstack([text, found["tf-idf links"]], "csr")),
        }
    return found


def flat(features, k, seed):
    return KMeans(k, n_init=3, random_state=seed).fit_predict(features)


def bits(truth, clusters):
    return entropy(contingency_matrix(truth, clusters))


def read_labels(folder):
    labels = pd.read_csv(DATA / folder / "labels.csv", dtype=str, keep_default_na=False)
    return labels.set_index(labels.columns[0])


def labelled():
    spark, rows = get_session(), []
    for folder, (name, k, files) in LABELLED.items():
        relations = {pair: read_relation(spark, DATA / folder / file) for pair, file in files.items()}
        content = {name: read_content(spark, DATA / folder / f"{name}_text.csv.gz")}
        with Scratch() as scratch:
            packed = PackedGraph(Tables(next(iter(files))[0], relations, content), scratch.hold, None)
            blocks, graph, ids = packed.blocks.on("local"), packed.graph, packed.vocabularies.get(name)
            if ids is None:  # in process the rows have no ids, but they are in the order of their draws
                schema = pa.schema({"id": pa.string(), "draw": pa.float64()})
                drawn = packed.blocks.emit(lambda block: {"id": block.ids, "draw": block.uniform()}, schema)
                ids = to_arrow(drawn).sort_by("draw")["id"]
        truth = read_labels(folder)["label"].reindex(ids.to_pylist())
        known, ks = truth.notna().to_numpy(), dict.fromkeys([graph.big, *graph.sizes], k)
        variants = {
            "defaults": RecomSettings(),
            "text alone": RecomSettings(weights={name: {"content": 1}}),
            "raw importance": RecomSettings(importance="raw"),
            "as in the paper": PAPER,
        }
        for variant, settings in variants.items():
            scores = [
                nmi(truth[known], recom_labels(blocks, graph, ks, settings, s)[name][known]) for s in SEEDS
            ]
            rows.append({"data": folder, "fit": variant, "NMI": np.mean(scores), "lowest": min(scores)})
    show("NMI with labels unseen", rows)


def generated():
    """Second-level subjects of ten or more articles are the categories; 2,000 visitors make 10 hits each."""
    subjects = read_labels("wikispeedia")["category"].str.split(".").str[:2].str.join(".")
    subjects = subjects[subjects.map(subjects.value_counts()) >= 10]
    texts = pd.read_csv(DATA / "wikispeedia" / "page_text.csv.gz", keep_default_na=False)
    text = text_matrix("page", pa.table({"id": texts.page, "text": texts.text}), pa.array(subjects.index))
    categories = pd.factorize(subjects)[0]
    ks, rows = {"visitor": 20, "page": categories.max() + 1}, []
    for seed in SEEDS:
        traffic = generate_traffic(categories, 2000, 20, 20_000, seed=seed)
        blocks = LocalBlocks.of(page=traffic.hits)
        graph = Graph("visitor", {"page": len(categories)}, ["page"], content={"page": text})
        truth = {"page": categories, "visitor": traffic.classes}
        for variant, settings in ("defaults", RecomSettings()), ("as in the paper", PAPER):
            found = recom_labels(blocks, graph, ks, settings, seed)
            rows.append({"fit": variant} | {name: bits(truth[name], found[name]) for name in truth})
        flats = {"page": flat_features(traffic.hits.T.tocsr(), text), "visitor": flat_features(traffic.hits)}
        for name, variants in flats.items():
            for variant, features in variants.items():
                rows.append(
                    {"fit": f"k-means on {variant}", name: bits(truth[name], flat(features, ks[name], seed))}
                )
        rows.append({"fit": "one cluster"} | {name: bits(own, 0 * own) for name, own in truth.items()})
    means = pd.DataFrame(rows).groupby("fit", sort=False).mean()
    show(
        f"Entropy in bits: {len(categories)} pages in {ks['page']} categories",
        means.reset_index().to_dict("records"),
    )
    for baseline, bests in (
        ("the best flat k-means", means.filter(like="k-means", axis=0).min()),
        ("the maximum", means.loc["one cluster"]),
    ):
        print(f"Below {baseline}:", (1 - means.loc["defaults"] / bests).map("{:.0%}".format).to_dict())


def nasa():
    spark, ks = get_session(), {"visitor": 15, "page": 20}
    with tempfile.TemporaryDirectory() as dest, Scratch() as scratch:
        ingest(spark, DATA / "nasa" / "access.log.gz", dest, IngestSettings())
        tables = log_tables(LogWindow.open(Store(spark, dest), None, None), FitSettings(), {})
        packed = PackedGraph(tables, scratch.hold, None)
        whole, graph = packed.blocks.on("local").whole, packed.graph
    rows = []
    for seed in SEEDS:
        split = split_links(whole, "page", seed)
        links, row = split.training["page"], baselines(split, "page")
        for variant, settings in ("defaults", RecomSettings()), ("as in the paper", PAPER):
            found = recom_labels(LocalBlocks(split.training), graph, ks, settings, seed)
            row[variant] = log_likelihood(split, "page", found["visitor"], found["page"])
        visitors = [flat(each, ks["visitor"], seed) for each in flat_features(links).values()]
        both_ways = sparse.hstack([unit_rows(links.T.tocsr()), unit_rows(graph.links["page", "page"])], "csr")
        pages = [*flat_features(links.T.tocsr(), graph.content["page"]).values(), unit_rows(both_ways)]
        pages = [flat(each, ks["page"], seed) for each in pages]
        row["best flat k-means"] = max(log_likelihood(split, "page", v, p) for v in visitors for p in pages)
        rows.append(row)
    means = pd.DataFrame(rows).mean()
    show(
        f"nasa, {len(whole)} visitors and {graph.sizes['page']} pages: log likelihood of a held-out link",
        [
            {"model": name, "nats": value, "over uniform": 1 - value / means["uniform"]}
            for name, value in means.items()
        ],
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (labelled, generated, nasa)}
    with threadpool_limits(1):
        for name in sys.argv[1:] or parts:
            parts[name]()
