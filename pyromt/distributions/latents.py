"""Values of a latent variable, for each family of distributions."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from pyro.distributions import Bernoulli  # type: ignore
from torch import Tensor
from torch.distributions import Distribution, Independent, Normal

from pyromt.distributions.gumbel import GumbelOneHot, gumbel_noise, one_hot_of_largest
from pyromt.distributions.mixture import GaussianMixture
from pyromt.distributions.rectified import HardKuma
from pyromt.errors import UserError


class Bit(Bernoulli):
    @property
    def mode(self) -> Tensor:
        """Torch's own is NaN for a fair coin."""
        probs: Any = self.probs
        return (probs > 0.5).to(probs.dtype)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        """Torch's own raises at a NaN, which the loss would have named."""
        probs: Any = self.probs
        return probs.new_empty(self._extended_shape(sample_shape)).uniform_().lt_(probs.detach())


def factors(distribution: Distribution) -> Any:
    """The distribution of the single variables inside `to_event`."""
    while isinstance(distribution, Independent):
        distribution = distribution.base_dist
    return distribution


def choose(distribution: Distribution, how: str) -> Tensor:
    """Its "mean", its "mode", an exact "sample", or a "soft" one if it has a relaxation."""
    if how in ("mean", "mode"):
        return getattr(distribution, how)
    if isinstance(factors(distribution), GumbelOneHot):
        return distribution.rsample() if how == "soft" else distribution.sample()
    return distribution.rsample() if distribution.has_rsample else distribution.sample()


def common_draws(distribution: Distribution, count: int) -> Tensor:
    """Exact samples [count, B, ...] from noise that the B sentences share.

    Under a fixed seed, a sentence's draws then do not depend on the rest of its batch.
    """
    base, shape = factors(distribution), (count, 1, *distribution.event_shape)
    if isinstance(base, GumbelOneHot):
        return one_hot_of_largest(base.logits + gumbel_noise(shape, base.logits))
    if isinstance(base, Normal):
        return base.loc + base.scale * base.loc.new_empty(shape).normal_()
    if isinstance(base, GaussianMixture):
        return base.from_noise(shape).expand(count, *base.shape())
    if isinstance(base, HardKuma):
        return base.from_uniform(base.a.new_empty(shape).uniform_())
    if isinstance(base, Bit):
        return (base.mean.new_empty(shape).uniform_() < base.mean).to(base.mean.dtype)
    return distribution.sample((count,))


def importance_draws(
    prior: Distribution, proposals: Sequence[Distribution], count: int
) -> tuple[Tensor, Tensor]:
    """Draws from an even mixture of proposals, and log weights that sum to about 1 under exp."""
    each = math.ceil(count / len(proposals))
    z = torch.cat([common_draws(proposal, each) for proposal in proposals])
    log_proposals = torch.stack([proposal.log_prob(z) for proposal in proposals])
    return z, prior.log_prob(z) - log_proposals.logsumexp(0) - math.log(each)


def to_codes(distribution: Distribution) -> Tensor:
    """The most probable value [B, ...] as numbers: category indices, or the value itself."""
    one_hot = isinstance(factors(distribution), GumbelOneHot)
    return distribution.mode.argmax(-1) if one_hot else distribution.mode


def from_code(distribution: Distribution, code: Sequence[float]) -> Tensor:
    """The value that one code stands for, repeated over the batch."""
    like = distribution.mode
    value = torch.as_tensor(code, dtype=like.dtype, device=like.device)
    if isinstance(factors(distribution), GumbelOneHot):
        variables, values = distribution.event_shape
        if value.shape != (variables,) or not set(value.tolist()) <= set(range(values)):
            raise UserError(f"--code takes {variables} whole numbers from 0 to {values - 1}.")
        value = F.one_hot(value.long(), values).to(like.dtype)
    elif value.shape != distribution.event_shape or not value.isfinite().all():
        raise UserError(f"--code takes {distribution.event_shape.numel()} finite numbers.")
    return value.expand_as(like)
