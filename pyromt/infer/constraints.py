"""Keeping a statistic within a bound: by a Lagrange multiplier, or for the KL by free bits."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from pyromt.infer.objective import Objective, Site, Term
from pyromt.infer.pooling import pooled_mean, pooled_sum

_MEMORY = 0.99  # of the running mean square, by which the multiplier's steps are divided


class Constraint(Term):
    """Holds the mean of a part, or of `statistic(objective)`, a value a sentence, to one bound.

    With c the amount by which the mean breaks the bound, each sentence pays
    u c + damping max(c, 0)^2 / 2 (Platt and Barr 1988). The multiplier u = softplus(w) ascends
    from `start`: each training step moves w by about `rate`, up while c > 0 and down otherwise. The
    term makes that move itself, so it works under any optimiser, free of decay and clipping.
    """

    poolings = 1
    state: Tensor

    def __init__(
        self,
        name: str,
        statistic: str | Callable[[Objective], Tensor],
        *,
        at_least: float | None = None,
        at_most: float | None = None,
        rate: float = 0.01,
        damping: float = 0.1,
        start: float = math.log(2),
    ) -> None:
        super().__init__()
        bounds = [(sign, at) for sign, at in ((-1, at_least), (1, at_most)) if at is not None]
        if len(bounds) != 1:
            raise ValueError("Give at_least or at_most. Two bounds are two constraints.")
        [(self.sign, self.bound)] = bounds
        self.name, self.statistic, self.rate, self.damping = name, statistic, rate, damping
        # w, then running means of 1 and of c squared. The first undoes their start at 0.
        self.register_buffer("state", torch.tensor([math.log(math.expm1(start)), 0, 0]))

    @property
    def multiplier(self) -> Tensor:
        return F.softplus(self.state[0])

    def forward(self, objective: Objective) -> None:
        if isinstance(self.statistic, str):
            values, counts = objective.parts[self.statistic], _counts(objective, self.statistic)
        else:
            counts = torch.ones_like(values := self.statistic(objective))
        self.state = self.state.to(values.device)
        excess = self.sign * (pooled_mean(values.sum(), counts.sum()) - self.bound)
        penalty = self.multiplier * excess + self.damping / 2 * excess.relu() ** 2
        objective.add(f"constraint.{self.name}", penalty * counts, -1.0)
        objective.add(f"multiplier.{self.name}", self.multiplier * counts, 0.0)
        # By the batch's total, or small batches of long sentences would count for too much.
        total = excess.detach() * pooled_sum(counts.sum())
        if torch.is_grad_enabled():
            self._ascend(total.to(self.state.dtype))

    def _ascend(self, excess: Tensor) -> None:
        means = self.state[1:].lerp(torch.stack([torch.ones_like(excess), excess**2]), 1 - _MEMORY)
        step = self.rate * excess / (means[1] / means[0]).sqrt().clamp(min=1e-12)
        # The floor keeps a long slack spell from burying w too deep to come back.
        moved = torch.cat([(self.state[:1] + step).clamp(min=math.log(1e-4)), means])
        self.state = moved.where(moved.isfinite().all(), self.state)


class MinimumRate(Constraint):
    """Keeps a site's mean KL at `nats` or more (Pelsmaeker and Aziz 2020)."""

    def __init__(self, site: str, nats: float, **options: float) -> None:
        super().__init__(site, f"kl.{site}", at_least=nats, **options)

    def forward(self, objective: Objective) -> None:
        _require_gradient(objective.sites[self.name])
        super().forward(objective)


class FreeBits(Term):
    """Charges max(nats, the batch's mean KL) at a site (after Kingma et al. 2016)."""

    poolings = 1

    def __init__(self, site: str, nats: float) -> None:
        super().__init__()
        self.site, self.nats = site, nats

    def forward(self, objective: Objective) -> None:
        _require_gradient(objective.sites[self.site])
        counts = _counts(objective, kl := f"kl.{self.site}")
        shortfall = (self.nats - pooled_mean(objective.parts[kl].sum(), counts.sum())).relu()
        objective.add(f"free_bits.{self.site}", shortfall * counts, objective.weights[kl])


def _counts(objective: Objective, part: str) -> Tensor:
    """How many sentences each element of a site's part stands for, given its scale and mask."""
    ones, site = torch.ones_like(objective.parts[part]), objective.sites.get(part.partition(".")[2])
    return ones if site is None else site.scaled(ones)


def _require_gradient(site: Site) -> None:
    if site.estimator == "sampled KL" and not site.guide.has_rsample:
        raise ValueError(
            f"The KL at {site.name!r} has no gradient, so it cannot be bounded. Register it, or "
            "for a GaussianMixture add SumSupport or SampleComponent."
        )
