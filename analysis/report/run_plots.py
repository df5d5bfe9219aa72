"""Plots of runs. A run has one colour in all of them."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from .figures import MUTED, Drawing, legend, panels, pen, plain_log, short
from .runs import Codes, RunStudy

Curves = Mapping[tuple[str, str], str]

LEARNING: Curves = {
    ("train", "loss"): "Training loss, nats a sentence",
    ("valid", "nll"): "Validation NLL, nats a token",
    ("valid", "chrf"): "Validation chrF",
}
COLLAPSE: Curves = {
    ("train", "kl.z"): "Training KL, nats",
    ("valid", "kl"): "Validation KL, nats",
    ("valid", "information_y"): "I(z;y), nats",
    ("valid", "information"): "I(z;x), nats",
}
_PERPLEXITY = 30


def draw(studies: Sequence[RunStudy]) -> dict[str, Drawing]:
    drawings: dict[str, Drawing] = {}
    for name, wanted in {"learning": LEARNING, "collapse": COLLAPSE}.items():
        if present := {
            k: title for k, title in wanted.items() if any(_curve(s, *k) for s in studies)
        }:
            drawings[name] = partial(curves, studies, present)
    for plot in (spread, oracle, word_ranks, codes):
        if any(getattr(study, plot.__name__) for study in studies):
            drawings[plot.__name__] = partial(plot, studies)
    return drawings


def curves(studies: Sequence[RunStudy], wanted: Curves) -> Figure:
    figure, axes = panels(len(wanted), 4, 2.4, sharex=True)
    lines = {}
    for axis, (key, title) in zip(axes, wanted.items(), strict=True):
        for number, study in enumerate(studies):
            if points := _curve(study, *key):
                marker = "o" if len(points) < 20 else ""
                [lines[study.name]] = axis.plot(
                    *np.array(points).T, marker=marker, ms=3, **pen(number)
                )
        axis.set(title=title, xlabel="Step")
        # From zero, or a flat curve's noise would fill the panel.
        low, high = axis.get_ylim()
        if key in COLLAPSE or high - low < 0.1 * abs(high):
            axis.set_ylim(min(0, 1.1 * low), max(0, 1.1 * high))
    axes[0].set_xlim(left=0)
    legend(figure, lines)
    return figure


def spread(studies: Sequence[RunStudy]) -> Figure:
    figure, [axis] = panels(1, 1, 2.8)
    lines = {}
    for number, study in enumerate(studies):
        if study.spread:
            probability = 100 * study.spread.probability
            samples = np.unique(np.geomspace(1, probability.shape[1], 100).round().astype(int))
            mean, deviation = probability.mean(0)[samples - 1], probability.std(0)[samples - 1]
            [line] = axis.plot(samples, mean, marker="o" * (len(mean) == 1), **pen(number))
            band = (mean - deviation).clip(min=0), (mean + deviation).clip(max=100)
            axis.fill_between(samples, *band, color=line.get_color(), alpha=0.15, linewidth=0)
            lines[study.name] = line
    axis.set(xscale="log", xlabel="Samples", ylabel="Probability covered, %")
    plain_log(axis.xaxis)
    legend(figure, lines)
    return figure


def oracle(studies: Sequence[RunStudy]) -> Figure:
    figure, [axis] = panels(1, 1, 2.8)
    lines = {}
    for number, study in enumerate(studies):
        if study.oracle:
            best_of = study.oracle.best_of
            style: dict[str, Any] = pen(number) | {"marker": "o" * (len(best_of) == 1)}
            [lines[study.name]] = axis.plot(np.arange(len(best_of)) + 1, best_of, **style)
            axis.axhline(study.oracle.beam, color=pen(number)["color"], linestyle=":", linewidth=1)
    axis.set_xscale("log", base=2)
    axis.set(xlabel="Samples", ylabel="Mean sentence METEOR")
    plain_log(axis.xaxis)
    legend(figure, lines)
    return figure


def word_ranks(studies: Sequence[RunStudy]) -> Figure:
    figure, [axis] = panels(1, 1, 2.8)
    lines, ranked = {}, [(n, s.name, s.word_ranks) for n, s in enumerate(studies) if s.word_ranks]
    for number, name, ranks in ranked:
        [lines[name]] = axis.plot(*_in_log_bins(ranks.softmax), **pen(number))
    ranks, frequency = _in_log_bins(ranked[0][2].frequency)
    seen = frequency > 0
    [lines["training frequency"]] = axis.plot(ranks[seen], frequency[seen], ":", color=MUTED)
    axis.set(xscale="log", yscale="log", xlabel="Rank in training", ylabel="Mean probability")
    plain_log(axis.xaxis)
    plain_log(axis.yaxis)
    legend(figure, lines)
    return figure


def codes(studies: Sequence[RunStudy]) -> Figure:
    coded = {study.name: study.codes for study in studies if study.codes}
    figure, axes = panels(len(coded), 3, 3.0)
    for axis, (name, own) in zip(axes, coded.items(), strict=True):
        points, counts, lengths = _mapped(own)
        low, high = np.percentile(own.lengths, [2, 98])
        dots = axis.scatter(
            *points.T, s=8 * counts**0.6, c=lengths, vmin=low, vmax=high, linewidths=0
        )
        axis.set(title=short(name), xticks=[], yticks=[])
        axis.spines[:].set_visible(False)
        figure.colorbar(dots, ax=axis, label="Pieces", shrink=0.7).outline.set_visible(False)  # type: ignore
    return figure


def _curve(study: RunStudy, split: str, key: str) -> list[tuple[int, Any]]:
    return [(r["step"], r[key]) for r in study.records if r["split"] == split and key in r]


def _in_log_bins(by_rank: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    edges = np.unique(np.geomspace(1, len(by_rank) + 1, 60).round().astype(int)) - 1
    return (edges[:-1] + 1 + edges[1:]) / 2, np.add.reduceat(by_rank, edges[:-1]) / np.diff(edges)


def _mapped(codes: Codes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each different code's place under t-SNE, its lines, and their mean length."""
    from sklearn.manifold import TSNE  # slow to import

    values, which, counts = np.unique(codes.values, axis=0, return_inverse=True, return_counts=True)
    points = np.zeros((1, 2))
    if len(values) > 1:
        metric = "hamming" if values.dtype.kind == "i" else "euclidean"
        perplexity = min(_PERPLEXITY, len(values) / 3)
        tsne = TSNE(perplexity=perplexity, metric=metric, init="random", random_state=0)
        points = tsne.fit_transform(values)
    return points, counts, np.bincount(which.ravel(), codes.lengths) / counts
