"""Two hierarchical models of sentence length. The training text is their last group."""

from collections.abc import Sequence

import numpy as np
import pyro
import pyro.distributions as dist
import torch

from .histograms import HistogramModel, Histograms, by_line

LONGEST = 2000
_KNOTS = (0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98)


def length_histograms(groups: Sequence[np.ndarray]) -> Histograms:
    groups = [lengths.clip(max=LONGEST) for lengths in groups]
    # Room for replicates that are longer than anything seen.
    size = int(max(max(2 * each.max(), 12 * each.mean()) for each in groups)) + 2
    lines = [by_line(np.arange(len(each)), each, (len(each), size)) for each in groups]
    return Histograms(np.arange(size, dtype=float), lines)


class SplineLengths(HistogramModel):
    """log p(length) is linear between knots, and falls steadily after the last.

        centre ~ N(0, 3)                  for each segment, and for the tail
        shape_g ~ N(centre, 2)            its rise over each segment, and the tail's log-rate

    Knots lie at 0, 1 and seven quantiles. So it can be narrower than a Poisson or have a long
    tail, and its mean is the text's.
    """

    def __init__(self, data: Histograms) -> None:
        super().__init__(data)
        pooled = (self.counts / self.counts.sum(1, keepdim=True)).mean(0).cumsum(0)
        inner = torch.searchsorted(pooled, pooled.new_tensor(_KNOTS)).tolist()
        knots = pooled.new_tensor(sorted({0, 1, *inner}))
        self.ramps = ((self.scores - knots[:-1, None]) / knots.diff()[:, None]).clamp(0, 1)
        self.tail = (self.scores - knots[-1]).relu() / knots.diff()[-1]

    def __call__(self) -> None:
        centre = pyro.sample(
            "centre", dist.Normal(self.zero.repeat(len(self.ramps) + 1), 3).to_event(1)
        )
        with self.groups():
            shape = pyro.sample("shape", dist.Normal(centre, 2).to_event(1))
            self.observe(shape[..., :-1] @ self.ramps - shape[..., -1:].exp() * self.tail)


class PublishedLengths(HistogramModel):
    """Eikema and Aziz (2020), with each sentence's Poisson rate integrated out.

        alpha ~ Exponential(1),  beta ~ Exponential(10),  mu = alpha / beta
        training:  length ~ GammaPoisson(alpha, beta)
        eta ~ Exponential(1),  s_g ~ Exponential(eta)
        group g:   length ~ GammaPoisson(s_g, 1 / mu)

    A group's variance is s_g mu (1 + mu), far above that of real text. The training text's own s
    is drawn too, and is not used.
    """

    def __call__(self) -> None:
        alpha = pyro.sample("alpha", dist.Exponential(self.zero + 1))
        beta = pyro.sample("beta", dist.Exponential(self.zero + 10))
        eta = pyro.sample("eta", dist.Exponential(self.zero + 1))
        with self.groups() as group:
            s, training = pyro.sample("s", dist.Exponential(eta)), group == len(group) - 1
            shape, rate = alpha.where(training, s), beta.where(training, beta / alpha)
            self.observe(dist.GammaPoisson(shape[..., None], rate[..., None]).log_prob(self.scores))
