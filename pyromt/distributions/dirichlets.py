"""Many Dirichlets of different sizes, end to end in one vector."""

from typing import Any

import torch
from pyro.distributions import Gamma, TorchDistribution
from torch import Tensor
from torch.distributions import constraints


def normalised(values: Tensor, rows: Tensor) -> Tensor:
    """Each value over the sum of those in its row."""
    totals = values.new_zeros(*values.shape[:-1], int(rows.max()) + 1).index_add_(-1, rows, values)
    return values / totals.index_select(-1, rows)


class Dirichlets(TorchDistribution):
    """The entries of each row are Dirichlet(1 + pseudo_counts), whose mode is their shares."""

    arg_constraints = {}  # noqa: RUF012  # type: ignore
    support = constraints.independent(constraints.unit_interval, 1)  # type: ignore

    def __init__(self, pseudo_counts: Tensor, rows: Tensor) -> None:
        self.pseudo_counts, self.rows = pseudo_counts, rows
        super().__init__(torch.Size(), rows.shape, validate_args=False)

    def log_prob(self, value: Tensor) -> Tensor:
        concentration = 1 + self.pseudo_counts.double()
        totals = self.rows.bincount(concentration)
        normaliser = concentration.lgamma().sum() - totals[totals > 0].lgamma().sum()
        return (self.pseudo_counts * value.log()).sum(-1) - normaliser.to(value.dtype)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        return normalised(Gamma(1 + self.pseudo_counts, 1.0).sample(sample_shape), self.rows)
