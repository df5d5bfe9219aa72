"""Plots of a comparison."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

from ..criticism import Comparison
from ..criticism.effects import LEVEL
from .figures import ACCENT, BAND, INK, MUTED, Drawing, legend, panels, pen, short
from .findings import TITLES

_PARTS = 5


def draw(comparison: Comparison | None) -> dict[str, Drawing]:
    plots = (effects, lengths, frequencies) if comparison else ()
    return {plot.__name__: partial(plot, comparison) for plot in plots}  # type: ignore


def effects(comparison: Comparison) -> Figure:
    systems = list(comparison.fits["unigram"].groups[1:])
    figure, axes = panels(len(TITLES), len(TITLES), 0.9 + 0.24 * len(systems), sharey=True)
    for axis, (statistic, title) in zip(axes, TITLES.items(), strict=True):
        own = [effect for effect in comparison.effects if effect.statistic == statistic]
        for effect in own:
            row, colour = systems.index(effect.system), ACCENT if effect.finding else MUTED
            axis.plot([effect.low, effect.high], [row, row], color=colour)
            axis.plot(
                effect.value, row, "o", ms=4.5, color=colour, mfc=None if effect.finding else "w"
            )
        for effect in own[:1]:
            axis.axvspan(-effect.smallest, effect.smallest, color=BAND, linewidth=0, zorder=0)
        axis.axvline(0, color=MUTED, linewidth=0.6, zorder=1)
        axis.set_title(title)
        axis.tick_params(left=False)
        axis.locator_params("x", nbins=4)
        axis.spines["left"].set_visible(False)
    axes[0].set_yticks(range(len(systems)), [*map(short, systems)])
    axes[0].set_ylim(len(systems) - 0.5, -0.5)
    figure.supxlabel("Difference from the references, % (duplicates: points)", fontsize=9)
    return figure


def lengths(comparison: Comparison) -> Figure:
    fit = comparison.fits["length"]
    observed = fit.model.counts.numpy()
    totals = observed.sum(1, keepdims=True)
    end = int((observed.cumsum(1) < 0.995 * totals).sum(1).max()) + 2
    edges = np.arange(end + 1) - 0.5
    bands = np.quantile(fit.replicated[..., :end], [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0)
    figure, axes = panels(len(fit.groups), 4, 1.6, sharey=True)
    for group, (axis, name) in enumerate(zip(axes, fit.groups, strict=True)):
        low, high = 100 * bands[:, group] / totals[group]
        axis.stairs(high, edges, baseline=low, fill=True, color=ACCENT, alpha=0.25, linewidth=0)
        axis.stairs(100 * observed[group, :end] / totals[group], edges, color=INK, linewidth=0.8)
        axis.set_title(short(name))
        mean = f"fitted mean {np.median(fit.means[:, group]):.1f}"
        axis.text(1, 0.97, mean, ha="right", va="top", color=MUTED, transform=axis.transAxes)
    figure.supxlabel(f"Length in {comparison.unit}", fontsize=9)
    figure.supylabel("Lines, %", fontsize=9)
    return figure


def frequencies(comparison: Comparison) -> Figure:
    statistics, lines = ("unigram", "bigram", "skip_bigram"), {}
    figure, axes = panels(3, 3, 2.6)
    for axis, statistic in zip(axes, statistics, strict=True):
        fit = comparison.fits[statistic]
        counts = fit.model.counts.numpy()
        shares = counts / counts.sum(1, keepdims=True).clip(min=1)
        middles = shares[0].cumsum() - shares[0] / 2
        part_of_bin = (middles * _PARTS).astype(int).clip(max=_PARTS - 1)
        parts = np.stack([np.bincount(part_of_bin, own, _PARTS) for own in shares])
        used = np.flatnonzero(parts[0])
        for number, name in enumerate(fit.groups[1:]):
            change = 100 * (parts[number + 1, used] / parts[0, used] - 1)
            [lines[name]] = axis.plot(used, change, marker="o", ms=3, **pen(number))
        axis.axhline(0, color=MUTED, linewidth=0.6, zorder=1)
        axis.set_xticks(range(_PARTS), ["least\ntypical", *[""] * (_PARTS - 2), "most\ntypical"])
        axis.set_title(TITLES[statistic])
    axes[0].set_ylabel("Use against the references, %")
    legend(figure, lines)
    return figure
