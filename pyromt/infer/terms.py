"""Terms that extend the ELBO. Each names the sites it acts on; a latent's name may be a pattern."""

from collections.abc import Callable

from pyro.distributions.util import scale_and_mask
from torch import Tensor
from torch.distributions import Distribution, kl_divergence

from pyromt.data.symbols import EOS
from pyromt.distributions.gumbel import GumbelOneHot
from pyromt.distributions.latents import factors
from pyromt.infer.objective import Objective, Term
from pyromt.infer.pooling import pooled_mean, pooled_sum


class Extra(Term):
    """Adds a part, such as a side loss, that `compute` gives for each sentence."""

    def __init__(
        self, name: str, compute: Callable[[Objective], Tensor], weight: float = 1.0
    ) -> None:
        super().__init__()
        self.name, self.compute, self.weight = name, compute, weight

    def forward(self, objective: Objective) -> None:
        objective.add(self.name, self.compute(objective), self.weight)


class LabelSmoothing(Term):
    """Moves a share of each word's weight to the whole vocabulary, at a `Words` site."""

    def __init__(self, site: str, share: float) -> None:
        super().__init__()
        self.site, self.share = site, share

    def forward(self, objective: Objective) -> None:
        if self.share:
            site = objective.sites[self.site]
            uniform = site.model.word_scores(site.value).uniform().sum(-1)
            likelihood = f"log_p.{self.site}"
            weight = objective.weights[likelihood]
            objective.weights[likelihood] = weight * (1 - self.share)
            uniform = uniform.expand_as(objective.parts[likelihood])
            objective.add(f"smoothing.{self.site}", site.scaled(uniform), weight * self.share)


class Annealing(Term):
    """Raises the KL's weight linearly from 0 to 1 over `steps` steps."""

    def __init__(self, sites: str, steps: int) -> None:
        super().__init__()
        self.sites, self.steps = sites, steps

    def forward(self, objective: Objective) -> None:
        if objective.step < self.steps:
            for site in objective.latents(self.sites):
                objective.weights[f"kl.{site.name}"] *= objective.step / self.steps


class AggregateKL(Term):
    """Charges each sentence KL(mean q || mean p) of its batch, in place of its own KL.

    For categorical variables. The mutual information between z and the data then goes free,
    unless the own KL keeps `own_share` of the weight.
    """

    poolings = 1

    def __init__(self, sites: str, own_share: float = 0.0) -> None:
        super().__init__()
        self.sites, self.own_share = sites, own_share

    def forward(self, objective: Objective) -> None:
        for site in objective.latents(self.sites):
            own = f"kl.{site.name}"
            q, p = (_batch_mean(_logits(side), site.mask) for side in (site.guide, site.model))
            kl = kl_divergence(q, p).sum(-1, keepdim=True).expand_as(objective.parts[own])
            weight = objective.weights[own] * (1 - self.own_share)
            objective.add(f"aggregate_kl.{site.name}", site.scaled(kl), weight)
            objective.weights[own] *= self.own_share


class BagOfWordsTerm(Term):
    """Adds sum_v w_v log p_bow(v | z) for each sentence, at a `Words` site that has a bag."""

    poolings = 1

    def __init__(self, site: str, weight: float) -> None:
        super().__init__()
        self.site, self.weight = site, weight

    def forward(self, objective: Objective) -> None:
        site = objective.sites[self.site]
        bag, ids = site.model.output.bag, site.value
        log_probs = bag.gather(-1, ids.expand(*bag.shape[:-1], -1))
        score = (bag_weights(ids, bag.shape[-1]) * log_probs).sum(-1)
        objective.add(f"bag_of_words.{self.site}", site.scaled(score), self.weight)


def bag_weights(ids: Tensor, vocabulary: int) -> Tensor:
    """Each token's weight [B, T]: one over its word's count in the batch, normalised a sentence."""
    words = (ids > EOS).float()
    counts = words.new_zeros(vocabulary).index_add_(0, ids.flatten(), words.flatten())
    weights = words / pooled_sum(counts)[ids].clamp(min=1)
    return weights / weights.sum(-1, keepdim=True).clamp(min=1e-30)


def _logits(categoricals: Distribution) -> Tensor:
    """[..., B, variables, values], however many variables `to_event` has joined."""
    logits = factors(categoricals).logits
    return logits.reshape(*categoricals.batch_shape, -1, logits.shape[-1])


def _batch_mean(logits: Tensor, mask: Tensor | bool | None) -> GumbelOneHot:
    """The mixture over the unmasked sentences. In float32 a small probability would become 0."""
    probs = logits.double().exp()
    real = scale_and_mask(probs.new_ones(probs.shape[:-2]), mask=mask)[..., None, None]
    mean = pooled_mean((probs * real).sum(-3), real.sum(-3).clamp(min=1e-12))
    return GumbelOneHot(mean.clamp(min=1e-300).log().to(logits.dtype))
