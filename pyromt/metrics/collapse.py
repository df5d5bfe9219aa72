"""How much a latent variable knows, in nats a sentence, over a whole set of sentences."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.distributions import Distribution, kl_divergence

from pyromt.distributions.gumbel import GumbelOneHot
from pyromt.distributions.latents import Bit, factors
from pyromt.distributions.mixture import GaussianMixture
from pyromt.distributions.rectified import Gate
from pyromt.distributions.sparse import Sparse

_MOST_DRAWS = 1024
_RATE_DRAWS = 32
_ACTIVE_ABOVE = 0.01


def collapse_metrics(
    guides: Sequence[Distribution], priors: Sequence[Distribution]
) -> dict[str, float]:
    """KL, I(z;x) and I(z;y), from each batch's q and p(z|x)."""
    kl = torch.cat([kl_divergence(q, p) for q, p in zip(guides, priors, strict=True)])
    return {
        "kl": kl.mean().item(),
        "information_x": information(priors),
        "information_y": information(guides),
    }


def rate(q: Distribution, prior: Distribution) -> Tensor:
    """KL(q || prior) for each sentence, sampled where it has no closed form."""
    try:
        return kl_divergence(q, prior.expand(q.batch_shape))
    except NotImplementedError:
        z = q.sample((_RATE_DRAWS,))
        return (q.log_prob(z) - prior.log_prob(z)).mean(0)


def usage(guides: Sequence[Distribution], prior: Distribution) -> dict[str, float]:
    """How much of z the sentences use, from each batch's q."""
    means, parts = torch.cat([q.mean for q in guides]), [factors(q) for q in guides]
    metrics = {
        "information": information(guides),
        "active_units": int((means.var(0, correction=0) > _ACTIVE_ABOVE).sum()),
    }
    if isinstance(prior, GaussianMixture):
        shares = torch.cat([prior.log_joint(q.sample()).softmax(-1) for q in guides])
        metrics["prior_components"] = _effective_number(shares)
    if isinstance(parts[0], GaussianMixture):
        shares = torch.cat([part.logits.exp() for part in parts])
        metrics["guide_components"] = _effective_number(shares)
    if isinstance(parts[0], Sparse):
        metrics["support"] = torch.cat([part.sizes for part in parts]).float().mean().item()
    if isinstance(parts[0], Bit | Gate | Sparse):
        draws = torch.cat([q.sample() for q in guides])
        metrics |= {f"factors_at_{end}": (draws == end).float().mean().item() for end in (0, 1)}
    return metrics


def information(batches: Sequence[Distribution]) -> float:
    """The mutual information between z and which of the sentences it was drawn for."""
    parts = [factors(batch) for batch in batches]
    if isinstance(parts[0], GumbelOneHot):
        return _of_categoricals(GumbelOneHot(torch.cat([part.logits for part in parts]).double()))
    return _sampled(batches)


def _of_categoricals(each: GumbelOneHot) -> float:
    """Exact for each variable, and summed over them."""
    pooled = GumbelOneHot(each.logits.logsumexp(0))
    return (pooled.entropy() - each.entropy().mean(0)).sum().item()


def _sampled(batches: Sequence[Distribution]) -> float:
    """A draw for each of some sentences, against the mixture of all n. It cannot exceed log n."""
    draws = [batch.sample() for batch in batches]
    own = torch.cat([batch.log_prob(z) for batch, z in zip(batches, draws, strict=True)])
    chosen = torch.randperm(len(own), device=own.device)[:_MOST_DRAWS]
    z = torch.cat(draws)[chosen, None]
    pooled = torch.stack([batch.log_prob(z).logsumexp(1) for batch in batches]).logsumexp(0)
    return (own[chosen] - pooled).mean().item() + math.log(len(own))


def _effective_number(shares: Tensor) -> float:
    """The exponential of the entropy of the mean of `shares` [sentences, components]."""
    return torch.special.entr(shares.mean(0)).sum().exp().item()
