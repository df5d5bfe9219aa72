"""A categorical variable with Gumbel-softmax gradients."""

from typing import Any, Literal

import torch
from pyro.distributions import TorchDistribution
from torch import Tensor
from torch.distributions import constraints, register_kl

Relaxation = Literal["soft", "straight-through", "none"]


class GumbelOneHot(TorchDistribution):
    """One-hot categorical, whose `rsample` is relaxed (Jang et al. 2017, Maddison et al. 2017).

    Unlike Pyro's relaxed categoricals, it keeps the categorical `log_prob` and KL, and `sample`
    is always exact. `rsample` gives softmax((logits + Gumbel noise) / temperature) if `relaxation`
    is "soft", and the exact sample with that gradient if "straight-through". With "none", Pyro
    draws exact samples.
    """

    arg_constraints = {"logits": constraints.real_vector}  # noqa: RUF012  # type: ignore
    support = constraints.simplex  # type: ignore

    def __init__(
        self,
        logits: Tensor,
        relaxation: Relaxation = "soft",
        temperature: float = 1.0,
        validate_args: bool | None = None,
    ) -> None:
        # Finite, so that an impossible value adds 0 to a score, an entropy or a KL, and not NaN.
        self.logits = logits.log_softmax(-1).clamp(min=torch.finfo(logits.dtype).min)
        self.relaxation: Relaxation = relaxation
        self.temperature = temperature
        self.has_rsample = relaxation != "none"
        super().__init__(logits.shape[:-1], logits.shape[-1:], validate_args)

    def expand(self, batch_shape: Any, _instance: Any = None) -> GumbelOneHot:  # type: ignore
        if torch.Size(batch_shape) == self.batch_shape:
            return self
        return GumbelOneHot(self.logits.expand(*batch_shape, -1), self.relaxation, self.temperature)

    @property
    def mean(self) -> Tensor:
        return self.logits.exp()

    @property
    def mode(self) -> Tensor:
        return one_hot_of_largest(self.logits)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        return one_hot_of_largest(self._perturbed(sample_shape))

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        soft = (self._perturbed(sample_shape) / self.temperature).softmax(-1)
        if self.relaxation == "straight-through":
            return one_hot_of_largest(soft) + (soft - soft.detach())
        return soft

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return (value * self.logits).sum(-1)

    def entropy(self) -> Tensor:
        return -(self.mean * self.logits).sum(-1)

    def _perturbed(self, sample_shape: Any) -> Tensor:
        return self.logits + gumbel_noise(self._extended_shape(sample_shape), self.logits)


def gumbel_noise(shape: tuple[int, ...], like: Tensor) -> Tensor:
    return gumbel(torch.rand(shape, dtype=like.dtype, device=like.device))


def gumbel(uniform: Tensor) -> Tensor:
    return -(-uniform.clamp(min=torch.finfo(uniform.dtype).tiny).log()).log()


def one_hot_of_largest(scores: Tensor) -> Tensor:
    return torch.zeros_like(scores).scatter_(-1, scores.argmax(-1, keepdim=True), 1)


@register_kl(GumbelOneHot, GumbelOneHot)
def _categorical_kl(q: GumbelOneHot, p: GumbelOneHot) -> Tensor:
    return (q.mean * (q.logits - p.logits)).sum(-1)
