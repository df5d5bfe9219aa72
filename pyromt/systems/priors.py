"""Priors over a sentence's latent vector. Calling one gives its distribution."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from pyro.distributions import Normal
from pyro.distributions.torch_distribution import TorchDistributionMixin
from torch import Tensor, nn

from pyromt.distributions.latents import Bit, factors
from pyromt.distributions.mixture import GaussianMixture
from pyromt.distributions.rectified import HardUniform


class _Fixed(nn.Module):
    def __init__(self, dimensions: int) -> None:
        super().__init__()
        self.zeros: Tensor
        self.register_buffer("zeros", torch.zeros(dimensions))


class StandardNormal(_Fixed):
    def forward(self) -> TorchDistributionMixin:
        return Normal(self.zeros, self.zeros + 1).to_event(1)


class FairBits(_Fixed):
    def forward(self) -> TorchDistributionMixin:
        return Bit(logits=self.zeros).to_event(1)


class HardUniformFactors(_Fixed):
    """Each factor is 0 with probability 0.4, 1 with 0.4, and otherwise anywhere between."""

    def forward(self) -> TorchDistributionMixin:
        return HardUniform(self.zeros + 0.4, 0.4).to_event(1)


class LearnedMixture(nn.Module):
    """Gaussians of equal weight, with learned centres and scales (Pelsmaeker and Aziz 2020)."""

    def __init__(self, dimensions: int, components: int) -> None:
        super().__init__()
        # They overlap at first, so that a guide which knows nothing yet does not settle on one.
        self.loc = nn.Parameter(torch.randn(components, dimensions) / dimensions**0.5)
        self.spread = nn.Parameter(torch.zeros(components, dimensions))

    def forward(self) -> TorchDistributionMixin:
        scale = F.softplus(self.spread) + 1e-4
        return GaussianMixture(torch.zeros_like(self.loc[:, 0]), self.loc, scale)


class VampPrior(nn.Module):
    """p(z) = mean_k q(z | v_k), over learned sequences of word vectors (Tomczak and Welling 2018).

    `guide(vectors, real)` takes [K, T, D] and its mask, for each of `texts` texts. The sequences'
    lengths are Poisson, drawn once.
    """

    def __init__(
        self,
        guide: Callable[..., Any],
        width: int,
        components: int,
        mean_length: float,
        texts: int = 1,
    ) -> None:
        super().__init__()
        self.guide = guide
        longest = math.ceil(mean_length + 3 * math.sqrt(mean_length))
        self.inputs = nn.Parameter(torch.randn(texts, components, longest, width))
        lengths = torch.poisson(torch.full((texts, components, 1), float(mean_length)))
        self.real: Tensor
        self.register_buffer("real", torch.arange(longest) < lengths.clamp(min=1))

    def forward(self) -> TorchDistributionMixin:
        q = factors(self.guide(*zip(self.inputs, self.real, strict=True)))
        logits = q.logits if isinstance(q, GaussianMixture) else torch.zeros_like(q.loc[:, 0])
        return GaussianMixture(logits.flatten(), q.loc.flatten(0, -2), q.scale.flatten(0, -2))
