"""Values of a latent variable, for each family of distributions."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from pyro.distributions import Bernoulli  # type: ignore
from torch import Tensor
from torch.distributions import Distribution, Independent, Normal

from pyromt.distributions.gumbel import GumbelOneHot, gumbel, one_hot_of_largest
from pyromt.distributions.mixture import GaussianMixture
from pyromt.distributions.rectified import HardKuma
from pyromt.distributions.sparse import Sparse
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
    return _draws(distribution, lambda shape, fill, like: fill(like.new_empty(count, 1, *shape)))


def importance_draws(
    prior: Distribution, proposals: Sequence[Distribution], count: int, seeds: Sequence[int]
) -> tuple[Tensor, Tensor]:
    """Draws from an even mixture of proposals, and log weights that sum to about 1 under exp.

    Each sentence has its own seed. With shared noise, errors would not average out over a corpus.
    A sparse first proposal has its support summed exactly, and the prior proposes the rest.
    """
    each = math.ceil(count / len(proposals))
    streams = [torch.Generator("cpu").manual_seed(seed) for seed in seeds]

    def noise(shape: Sequence[int], fill: Callable[..., Tensor], like: Tensor) -> Tensor:
        rows = [fill(like.new_empty(each, *shape, device="cpu"), generator=s) for s in streams]
        return torch.stack(rows, 1).to(like.device)

    if isinstance(sparse := proposals[0], Sparse):
        (values, weights), z = sparse.atoms(), _draws(prior, noise)
        exact = prior.log_prob(values).where(weights != 0, -torch.inf)
        rest = torch.where(sparse.log_prob(z).isinf(), -math.log(each), -torch.inf)
        return torch.cat([values, z]), torch.cat([exact, rest.to(exact.dtype)])
    z = torch.cat([_draws(proposal, noise) for proposal in proposals])
    return z, log_weights(z, prior, proposals, each)


def log_weights(
    z: Tensor, prior: Distribution, proposals: Sequence[Distribution], each: int
) -> Tensor:
    """The importance weights of `z`, if in all there are `each` draws from every proposal."""
    log_p = prior.log_prob(z)
    log_qs = [log_p if proposal is prior else proposal.log_prob(z) for proposal in proposals]
    return log_p - torch.stack(log_qs).logsumexp(0) - math.log(each)


def _draws(distribution: Distribution, noise: Callable[..., Tensor]) -> Tensor:
    """`noise(event shape, fill, like)` gives [count, B or 1, *event shape]."""
    base, shape = factors(distribution), distribution.event_shape
    if isinstance(base, GumbelOneHot):
        return one_hot_of_largest(base.logits + gumbel(noise(shape, Tensor.uniform_, base.logits)))
    if isinstance(base, Normal):
        return base.loc + base.scale * noise(shape, Tensor.normal_, base.loc)
    if isinstance(base, GaussianMixture):
        scores = base.logits + gumbel(noise(base.logits.shape[-1:], Tensor.uniform_, base.logits))
        z = base.at(scores.argmax(-1), noise(shape, Tensor.normal_, base.loc))
        return z.expand(len(z), *base.shape())
    if isinstance(base, Sparse):
        return base.from_uniform(noise((), Tensor.uniform_, base.atoms()[1]))
    if isinstance(base, HardKuma):
        return base.from_uniform(noise(shape, Tensor.uniform_, base.a))
    if isinstance(base, Bernoulli):
        return noise(shape, Tensor.uniform_, base.mean).lt(base.mean).to(base.mean.dtype)
    return distribution.sample((len(noise((), Tensor.uniform_, torch.zeros((), device="cpu"))),))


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
