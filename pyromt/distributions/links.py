"""A target word's links to all the source words at once, as bits or as gates."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from pyro.distributions import Bernoulli  # type: ignore
from pyro.distributions.torch_distribution import TorchDistributionMixin
from torch import Tensor

from pyromt.distributions.latents import Bit
from pyromt.distributions.rectified import HardKuma
from pyromt.distributions.sparse import Sparse, SparseKind, SparseMAP, TopKSparsemax
from pyromt.distributions.structures import Bits

_NULL = 0.08


def bits(logits: Tensor, scores: Tensor | None, real: Tensor) -> TorchDistributionMixin:
    """A prior, or with `scores` a guide, which keeps to the prior where the source is padding."""
    return Bit(logits=logits if scores is None else logits + scores * real).to_event(1)


def few_bits(
    kind: SparseKind, k: int, logits: Tensor, scores: Tensor | None, real: Tensor
) -> TorchDistributionMixin:
    """The same prior, with a sparse guide. Scores are narrowed: a lone set gets no gradient."""
    if scores is None:
        return bits(logits.where(real, -100), None, real)  # the guide never links to padding
    if kind == "topk":
        return TopKSparsemax(Bits((logits / 8 + scores / 4).where(real, -torch.inf)), k)
    return SparseMAP(Bits((logits.sigmoid() + scores / 4).where(real, -torch.inf)))


def gates(logits: Tensor, scores: Tensor | None, real: Tensor) -> TorchDistributionMixin:
    """The prior is HardKuma(a, 1), which is shut as often as that bit is off: (1/12)^a."""
    a, b = F.softplus(logits) / math.log(12), torch.ones_like(logits)
    if scores is not None:
        own = 0.01 + 0.98 * (logits + scores).sigmoid()
        a, b = own.where(real, a), (1 - own).where(real, b)
    return HardKuma(a, b).to_event(1)


def chance_of_link(links: Any) -> Tensor:
    """That a bit is on, or that a gate is not shut."""
    if isinstance(links, Sparse):
        return links.mean
    if isinstance(links.base_dist, Bernoulli):
        return links.base_dist.probs  # type: ignore
    return -links.base_dist.log_masses()[0].expm1()


def diagonal(source: Tensor, target: Tensor, tension: float = 4.0) -> Tensor:
    """fast_align's p(a_j = i) (Dyer et al. 2013), as [B, N, M], from masks of the real words."""
    i, j = (real.cumsum(1) / real.sum(1, keepdim=True).clamp(min=1) for real in (source, target))
    weights = torch.exp(-tension * (i[:, None] - j[..., None]).abs()) * source[:, None]
    return (1 - _NULL) * F.normalize(weights, p=1, dim=-1)
