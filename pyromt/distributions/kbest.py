"""The k best labelled trees of a chart, with k entries a cell (Huang and Chiang 2005)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from pyromt.distributions.chart import Chart


def best_trees(chart: Chart, scores: Tensor, labels: Tensor) -> Tensor:
    """Each span's label in each tree, as [spans, batch, k]. Past the last tree, all are 0.

    `scores` and `labels` [2, spans, batch, k] hold each span's best labels, in order.
    """
    k = scores.shape[-1]
    # The sum of the i-th and the j-th best can be among the k best only if i j <= k.
    pairs = [(i, j) for i in range(k) for j in range(k // (i + 1))]
    first, second = torch.tensor(pairs, device=scores.device).T

    def sums(one: Tensor, other: Tensor) -> Tensor:
        return one + other if k == 1 else one[..., first] + other[..., second]

    grid, split_from, span_from = chart.grid(scores, k), {}, {}
    for width, own in grid.by_width(scores).items():
        below = F.pad(own.new_zeros(1), (0, k - 1), value=-torch.inf)
        if width > 1:
            splits = sums(*grid.children(width)).transpose(0, 1).flatten(1)
            below, split_from[width] = top(splits, k)
        best, span_from[width] = top(sums(below, own), k)
        grid.spans(width).copy_(best)

    places, found = chart.grid(labels, k), torch.zeros_like(labels[:1])  # places count from 1
    places.data[places.roots] = grid.data[grid.roots].isfinite().cumsum(1)
    places.data[places.roots] *= grid.data[grid.roots].isfinite()
    options, chosen = grid.by_width(labels), grid.by_width(found)
    for width in range(chart.words, 0, -1):
        side, cell, tree = used = places.spans(width).nonzero(as_tuple=True)
        pair = span_from[width][side, cell, places.spans(width)[used] - 1]
        chosen[width][0, cell, tree] = options[width][side, cell, second[pair]]
        if width > 1:
            origin = split_from[width][cell, first[pair]]
            for child, ranks in zip(places.children(width), (first, second), strict=True):
                child[origin // len(pairs), cell, tree] = ranks[origin % len(pairs)] + 1
    return found[0]


def top(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The k best in the last dimension and their places, with -inf for any that are lacking."""
    if k == 1:
        return scores.max(-1, keepdim=True)
    return F.pad(scores, (0, max(0, k - scores.shape[-1])), value=-torch.inf).topk(k)
