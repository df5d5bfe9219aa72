"""Alternatives to label smoothing: a batch's softmaxes should resemble Dir(alpha + word counts).

The four distances are those of Aziz et al. (2020). Each takes the log-softmaxes [N, V] of all the
real positions in a batch of `sentences`.
"""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

from pyromt.data.symbols import FIRST_OUTPUT
from pyromt.infer.constraints import Constraint
from pyromt.infer.objective import Objective
from pyromt.infer.pooling import pooled_mean, pooled_sum

Distance = Literal["ms", "ms-b", "mm", "mmd"]

ALPHA = 0.1
_MMD_ROWS = 128
_NEW_BATCH_WEIGHT = 0.02


def match_statistics(log_softmaxes: Tensor, concentration: Tensor, sentences: int = 1) -> Tensor:
    """The mean squared error of the mean log-probabilities."""
    expected = concentration.digamma() - concentration.sum().digamma()
    mean = pooled_mean(log_softmaxes.sum(0), len(log_softmaxes), sentences)
    return (mean - expected).square().mean()


def match_mean(log_softmaxes: Tensor, concentration: Tensor, sentences: int = 1) -> Tensor:
    """The summed squared error of the mean probabilities."""
    mean = pooled_mean(log_softmaxes.exp().sum(0), len(log_softmaxes), sentences)
    return (mean - concentration / concentration.sum()).square().sum()


def mean_discrepancy(log_softmaxes: Tensor, concentration: Tensor, sentences: int = 1) -> Tensor:
    """Unbiased squared MMD on a subset of rows, with the kernel exp(-|a - b|^2).

    A width that followed the median distance would shrink with the softmaxes, and hide their gain.
    """
    own = log_softmaxes[torch.randperm(len(log_softmaxes))[:_MMD_ROWS]].exp()
    drawn = torch.distributions.Dirichlet(concentration).sample((len(own),))
    both = torch.cat([own, drawn.to(own.dtype)])
    products = both @ both.T
    kernel = (2 * products - products.diagonal()[:, None] - products.diagonal()).exp()
    blocks = kernel.unflatten(0, (2, -1)).unflatten(2, (2, -1))
    pairs = blocks[0, :, 0] + blocks[1, :, 1] - blocks[0, :, 1] - blocks[1, :, 0]
    estimate = (pairs.sum() - pairs.trace()) / max(1, len(own) * (len(own) - 1))
    return pooled_mean(estimate * sentences, sentences)


DISTANCES: dict[str, Callable[[Tensor, Tensor, int], Tensor]] = {
    "ms": match_statistics,
    "ms-b": match_statistics,
    "mm": match_mean,
    "mmd": mean_discrepancy,
}


class SoftmaxConstraint(Constraint):
    """Holds a `Words` site's distance to `slack` times what it reached unconstrained.

    The first `free_steps` steps measure that level, and count the training words.
    """

    poolings = 2
    counts: Tensor
    level: Tensor

    def __init__(
        self, site: str, words: int, distance: Distance, slack: float = 0.8, free_steps: int = 500
    ) -> None:
        super().__init__(site, self._share_of_level, at_most=slack)
        self.distance, self.free_steps = distance, free_steps
        self.register_buffer("counts", torch.zeros(words - FIRST_OUTPUT))
        self.register_buffer("level", torch.zeros(()))

    def forward(self, objective: Objective) -> None:
        site, free = objective.sites[self.name], objective.step < self.free_steps
        self.to(site.value.device)
        ids, measuring = site.value.flatten(), free and torch.is_grad_enabled()
        counts = self.counts.new_zeros(FIRST_OUTPUT + len(self.counts))
        counts = pooled_sum(counts.index_add_(0, ids, counts.new_ones(len(ids)))[FIRST_OUTPUT:])
        seen = self.counts + counts * free  # in a pass without gradients too, which keeps nothing
        if measuring:
            self.counts = seen
        with torch.set_grad_enabled(torch.is_grad_enabled() and not free):
            concentration = ALPHA + (counts if self.distance == "ms-b" else seen)
            log_softmaxes = site.model.word_scores(site.value).log_softmaxes()
            distance = DISTANCES[self.distance](log_softmaxes, concentration, len(site.value))
        each = distance.expand_as(objective.parts[f"log_p.{self.name}"])
        objective.add(f"distance.{self.name}", each, 0.0)
        if measuring:
            level = self.level.lerp(
                distance.to(self.level.dtype), max(_NEW_BATCH_WEIGHT, 1 / (objective.step + 1))
            )
            self.level = level.where(level.isfinite(), self.level)
        if not free:
            super().forward(objective)

    def _share_of_level(self, objective: Objective) -> Tensor:
        return objective.parts[f"distance.{self.name}"] / self.level.clamp(min=1e-12)
