"""A diagonal Gaussian, read from mean encoder states (Zhang et al. 2016)."""

import torch
import torch.nn.functional as F
from pyro.distributions import Normal
from pyro.distributions.torch_distribution import TorchDistributionMixin
from torch import Tensor, nn

from pyromt.nn.transformer import Encoding


class Gaussian(nn.Module):
    """A tanh layer over the means of `texts` texts, then a location and a scale."""

    def __init__(self, width: int, dimensions: int, texts: int = 1) -> None:
        super().__init__()
        self.hidden = nn.Linear(texts * width, width)
        self.loc = nn.Linear(width, dimensions)
        self.scale = nn.Linear(width, dimensions)

    def forward(self, *texts: Encoding) -> TorchDistributionMixin:
        return self.given_means([text.mean() for text in texts])

    def given_means(self, means: list[Tensor]) -> TorchDistributionMixin:
        hidden = self.hidden(torch.cat(means, dim=1)).tanh()
        return Normal(self.loc(hidden), F.softplus(self.scale(hidden)) + 1e-4).to_event(1)

    def standard(self) -> TorchDistributionMixin:
        """N(0, I), the prior of a sentence that has no source."""
        zeros = torch.zeros_like(self.loc.bias)
        return Normal(zeros, zeros + 1).to_event(1)
