"""How much a latent variable knows, in nats a sentence, over a whole set of sentences."""

import math
from collections.abc import Sequence

import torch
from torch.distributions import Distribution, Normal, kl_divergence

from pyromt.distributions.gumbel import GumbelOneHot
from pyromt.distributions.latents import factors

_MOST_COMPONENTS = 2048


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


def information(batches: Sequence[Distribution]) -> float:
    """The mutual information between z and which of the sentences it was drawn for."""
    parts = [factors(batch) for batch in batches]
    if isinstance(parts[0], GumbelOneHot):
        return _of_categoricals(GumbelOneHot(torch.cat([part.logits for part in parts]).double()))
    if isinstance(parts[0], Normal):
        return _of_gaussians(*(torch.cat([getattr(p, n) for p in parts]) for n in ("loc", "scale")))
    raise NotImplementedError(f"No estimator of mutual information for {type(parts[0]).__name__}.")


def _of_categoricals(each: GumbelOneHot) -> float:
    """Exact for each variable, and summed over them."""
    pooled = GumbelOneHot(each.logits.logsumexp(0))
    return (pooled.entropy() - each.entropy().mean(0)).sum().item()


def _of_gaussians(loc: torch.Tensor, scale: torch.Tensor) -> float:
    """One draw a sentence against the mixture of all n, so it cannot exceed log n."""
    chosen = torch.randperm(len(loc), device=loc.device)[:_MOST_COMPONENTS]
    loc, scale = loc[chosen].double(), scale[chosen].double()
    z, precision = Normal(loc, scale).sample(), scale**-2
    distances = z**2 @ precision.T - 2 * z @ (loc * precision).T + (loc**2 * precision).sum(1)
    log_densities = -distances / 2 - scale.log().sum(1)  # [draw, sentence], up to a constant
    return (log_densities.diagonal() - log_densities.logsumexp(1)).mean().item() + math.log(len(z))
