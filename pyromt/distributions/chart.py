"""The chart over spans, batched, with a loop over widths alone.

A span has two potentials, in its first dimension: as a left child or the root, and as a right
child. Spans are packed by width and then by start, with the batch last, so that a width's cells
are contiguous.
"""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import torch
from torch import Tensor


@lru_cache(maxsize=256)
def packed_spans(words: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The first and the last word of each span, in packed order."""
    extra, last = torch.triu_indices(words, words, device=device)
    return last - extra, last


class Grid:
    """A value for each side of each span, laid out so that all of a width's splits are views."""

    def __init__(self, like: Tensor, lengths: Tensor, words: int, *inner: int) -> None:
        self.lengths, self.words, self.batch = lengths, words, len(lengths)
        # Right children are stored widest first, because a view cannot have a negative stride.
        self.data = like.new_zeros(2, words, words * self.batch, *inner)
        _, self._row, self._cell, *self._inner_strides = self.data.stride()
        self._inner = inner

    @property
    def roots(self) -> tuple[int, Tensor, Tensor]:
        """Their index in `data`."""
        return 0, self.lengths - 1, torch.arange(self.batch, device=self.lengths.device)

    def spans(self, width: int) -> Tensor:
        """[2, cells, ...]."""
        left, right = width - 1, 2 * self.words - width
        return self._view(2, width, (right - left) * self._row, left * self._row)

    def children(self, width: int) -> tuple[Tensor, Tensor]:
        """The left and the right child under each split, as [width - 1, cells, ...]."""
        word = self.batch * self._cell
        right = (2 * self.words - width + 1) * self._row + word
        return (
            self._view(width - 1, width, self._row, 0),
            self._view(width - 1, width, self._row + word, right),
        )

    def packed(self) -> Tensor:
        """[2, spans, batch, ...]."""
        widths = [self.spans(width) for width in range(1, self.words + 1)]
        return torch.cat(widths, 1).unflatten(1, (-1, self.batch))

    def by_width(self, packed: Tensor) -> dict[int, Tensor]:
        """Cuts [sides, spans, batch, ...] into the shapes of `spans`."""
        sizes = [count * self.batch for count in range(self.words, 0, -1)]
        return dict(enumerate(packed.flatten(1, 2).split(sizes, 1), 1))

    def _view(self, count: int, width: int, stride: int, offset: int) -> Tensor:
        shape = (count, (self.words - width + 1) * self.batch, *self._inner)
        return self.data.as_strided(shape, (stride, self._cell, *self._inner_strides), offset)


class Chart:
    """Sums over binary trees. One inside pass leaves each span's distribution over its splits, and
    marginals, their gradient and samples all follow from those."""

    def __init__(self, potentials: Tensor, lengths: Tensor, words: int) -> None:
        """`potentials` [2, spans, batch] must be finite."""
        self.potentials, self.lengths, self.words = potentials.detach(), lengths, words

    @cached_property
    def inside(self) -> tuple[Tensor, dict[int, Tensor]]:
        """log Z, and for each width the probabilities [splits, cells]."""
        splits = {}

        def log_sum(width: int, scores: Tensor) -> Tensor:
            top = scores.amax(0)
            total = scores.sub_(top).exp_().sum(0)
            splits[width] = scores.div_(total)
            return total.log_().add_(top)

        grid = self._upward(self.potentials, log_sum)
        return grid.data[grid.roots], splits

    @cached_property
    def marginals(self) -> Tensor:
        grid, splits = self.grid(self.potentials), self.inside[1]
        grid.data[grid.roots] = 1
        for width in range(self.words, 1, -1):
            reached = grid.spans(width).sum(0)
            for child in grid.children(width):
                child.addcmul_(splits[width], reached)
        return grid.packed()

    def covariance(self, values: Tensor) -> Tensor:
        """Of each span with a tree's sum of `values`. It is the Hessian of log Z times them."""
        splits, excesses = self.inside[1], {}

        def expect(width: int, sums: Tensor) -> Tensor:
            mean = (sums * splits[width]).sum(0)
            excesses[width] = sums.sub_(mean)
            return mean

        self._upward(values, expect)
        grid = self.grid(values)
        reached = grid.by_width(self.marginals.sum(0, keepdim=True))
        for width in range(self.words, 1, -1):
            change = torch.addcmul(grid.spans(width).sum(0), excesses[width], reached[width])
            for child in grid.children(width):
                child.addcmul_(splits[width], change)
        return grid.packed()

    def draw(self, draws: int) -> Tensor:
        """Which spans each tree uses, as [2, spans, batch, draws]."""
        grid = self.grid(self.lengths.new_zeros((), dtype=torch.bool), draws)
        splits = self.inside[1]
        grid.data[grid.roots] = True
        for width in range(self.words, 1, -1):
            cell, draw = torch.logical_or(*grid.spans(width)).nonzero(as_tuple=True)
            split = draw_rows(splits[width].index_select(1, cell))
            for child in grid.children(width):
                child[split, cell, draw] = True
        return grid.packed()

    def grid(self, like: Tensor, *inner: int) -> Grid:
        return Grid(like, self.lengths, self.words, *inner)

    def _upward(self, own: Tensor, over_splits: Callable[[int, Tensor], Tensor]) -> Grid:
        grid = self.grid(own)
        for width, values in grid.by_width(own).items():
            below = over_splits(width, torch.add(*grid.children(width))) if width > 1 else 0
            torch.add(values, below, out=grid.spans(width))
        return grid


def draw_rows(weights: Tensor) -> Tensor:
    """A row for each column of [rows, columns], in proportion to the weights."""
    sums = weights.cumsum(0)
    return (sums < (1 - torch.rand_like(sums[-1])) * sums[-1]).sum(0)


class LogPartition(torch.autograd.Function):
    """Of the potentials that the chart was built from. It can be differentiated twice."""

    @staticmethod
    def forward(ctx: Any, potentials: Tensor, chart: Chart) -> Tensor:
        ctx.chart = chart
        ctx.save_for_backward(potentials)
        return chart.inside[0].clone()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        return grads[0] * Marginals.apply(*ctx.saved_tensors, ctx.chart), None  # type: ignore


class Marginals(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, potentials: Tensor, chart: Chart) -> Tensor:
        ctx.chart = chart
        return chart.marginals.clone()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:  # type: ignore
        return ctx.chart.covariance(grads[0]), None
