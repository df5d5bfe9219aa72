"""A point mass on probabilities, which are the shares of some counts."""

import numpy as np
import torch
from pyro.distributions import Delta
from torch import Tensor, nn

from pyromt.distributions.dirichlets import Dirichlets, normalised


class Shares(nn.Module):
    """Entries in the same one of `rows` share a distribution. They start at the prior's mode."""

    def __init__(self, pseudo_counts: np.ndarray, rows: np.ndarray) -> None:
        super().__init__()
        # Not buffers, because a run need not save them.
        self.pseudo_counts, self.rows = torch.from_numpy(pseudo_counts), torch.from_numpy(rows)
        self.log_counts = nn.Parameter(self.pseudo_counts.log())

    def forward(self) -> Tensor:
        return normalised(self.log_counts.exp(), self.rows.to(self.log_counts.device))

    def prior(self) -> Dirichlets:
        like = self.log_counts
        return Dirichlets(self.pseudo_counts.to(like), self.rows.to(like.device))

    def posterior(self) -> Delta:
        return Delta(self(), event_dim=1)
