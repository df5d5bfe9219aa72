"""Distributions that do costly work for each sentence, however many plates they stand in."""

import copy
from typing import Any, Self

import torch
from pyro.distributions import TorchDistribution, constraints
from torch import Tensor


class Rowwise(TorchDistribution):
    """`rows` has the batch's shape, and says which sentence each element is about."""

    arg_constraints = {}  # noqa: RUF012  # type: ignore

    def __init__(self, shape: torch.Size, event_shape: tuple[int, ...], device: Any) -> None:
        super().__init__(shape, torch.Size(event_shape), validate_args=False)
        self.rows = torch.arange(shape.numel(), device=device).view(shape)

    @property
    def support(self) -> Any:  # type: ignore
        return constraints.independent(constraints.integer, len(self.event_shape))

    def expand(self, batch_shape: Any, _instance: Any = None) -> Self:  # type: ignore
        return self.about(self.rows.expand(batch_shape))

    def about(self, rows: Tensor) -> Self:
        """A batch of those sentences. To sample from it, each must occur equally often."""
        new = copy.copy(self)
        new._batch_shape, new.rows = rows.shape, rows
        return new

    def _rows_of(self, sample_shape: Any) -> Tensor:
        return self.rows.expand((*sample_shape, *self.batch_shape))


def deal(drawn: Tensor, rows: Tensor) -> Tensor:
    """Gives each element of `rows` its own one of the draws [sentences, draws, ...]."""
    places = rows.flatten().argsort(stable=True).argsort()
    return drawn.flatten(0, 1)[places.view(rows.shape)]
