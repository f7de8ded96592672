"""The ReCoM paper's experiments at its full size: python -m benchmarks.recom_experiments [PART...]

The parts are rounds, density and noise (the paper's figures 2 to 5). Each draws docs/images/recom-PART.svg.
There are 50,000 pages in 300 categories, 20,000 visitors in 100 classes and 200,000 hits.
"""

import sys
from functools import cache
from pathlib import Path

import numpy as np
from matplotlib import rcParams
from matplotlib.figure import Figure
from sklearn.metrics.cluster import contingency_matrix
from threadpoolctl import threadpool_limits

from benchmarks.harness import show
from cocluster_spark.config.recom import RecomSettings
from cocluster_spark.evaluation.entropy import entropy
from cocluster_spark.models.recom import Reinforcement
from cocluster_spark.synthetic.recom import as_graph, generate_texts, generate_traffic

IMAGES = Path(__file__).parents[1] / "docs" / "images"
KS = {"page": 300, "visitor": 100}
ROUNDS = 10
TEXTS = generate_texts()


def paper(alpha, importance="none"):
    weights = {"page": {"content": alpha, "inter": 1 - alpha}}
    return {"similarity": "paper", "importance": importance, "weights": weights}


FITS = {
    "defaults": {},
    **{f"alpha {alpha}": paper(alpha) for alpha in (0, 0.2, 0.4, 0.6, 0.8, 1)},
    "alpha 0.4, weighted": paper(0.4, "raw"),
}


@cache
def entropies(fit, density, noise):
    """(rounds, 2): the entropy of pages and of visitors after each round."""
    traffic = generate_traffic(TEXTS.categories, hits=2000 * density, noise=noise / 100)
    blocks, graph = as_graph("visitor", {("visitor", "page"): traffic.hits}, {"page": TEXTS.counts})
    settings = RecomSettings(max_rounds=ROUNDS, tolerance=0, **FITS[fit])
    curve = []
    for each in Reinforcement(blocks, graph, KS, settings, seed=0).rounds():
        pairs = (
            (TEXTS.categories, each.sides["page"].labels),
            (traffic.classes, each.model.labels(blocks.whole)),
        )
        curve.append([entropy(contingency_matrix(*pair)) for pair in pairs])
    return np.array(curve + curve[-1:] * (ROUNDS - len(curve)))


def rounds():
    return (
        "round",
        range(1, ROUNDS + 1),
        {fit: entropies(fit, 100, 0) for fit in FITS if "weighted" not in fit},
    )


def density():
    shares, fits = (20, 40, 60, 80, 100), ("defaults", "alpha 0.4")
    return "hits, % of 200,000", shares, {fit: [entropies(fit, s, 0)[-1] for s in shares] for fit in fits}


def noise():
    shares, fits = (0, 20, 40, 60), ("defaults", "alpha 0.4", "alpha 0.4, weighted")
    return "noise, % of hits", shares, {fit: [entropies(fit, 100, s)[-1] for s in shares] for fit in fits}


def draw(name, label, steps, curves):
    rcParams.update(
        {"svg.fonttype": "none", "svg.hashsalt": name, "font.size": 9, "font.family": "sans-serif"}
    )
    figure = Figure((8, 2.8), layout="constrained")
    for column, (axes, kind) in enumerate(zip(figure.subplots(1, 2), KS, strict=True)):
        for fit, values in curves.items():
            style = {"color": "black", "linewidth": 2.2} if fit == "defaults" else {"linewidth": 1.2}
            axes.plot(steps, np.array(values)[:, column], label=fit, **style)
        axes.set(
            title=f"{kind.title()}s", xlabel=label, ylabel="entropy, bits", xticks=list(steps), ylim=(0, None)
        )
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(IMAGES / f"recom-{name}.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    parts = {part.__name__: part for part in (rounds, density, noise)}
    truths = TEXTS.categories, generate_traffic(TEXTS.categories).classes
    print(
        "Maximal entropy of pages and visitors:", [f"{entropy(np.bincount(t)[:, None]):.2f}" for t in truths]
    )
    for name in sys.argv[1:] or parts:
        with threadpool_limits(1):
            label, steps, curves = parts[name]()
        draw(name, label, steps, curves)
        rows = [
            {label: fit}
            | {str(step): "{:.2f} / {:.2f}".format(*pair) for step, pair in zip(steps, own, strict=True)}
            for fit, own in curves.items()
        ]
        show("Entropy of pages / visitors", rows)
