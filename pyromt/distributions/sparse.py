"""Guides that give most values a probability of exactly 0, so that the rest can be summed over.

Martins and Astudillo (2016); Niculae et al. (2018); Correia et al. (2020).
"""

from collections.abc import Callable
from functools import cache
from typing import Any, Literal

import torch
from pyro.distributions import TorchDistribution
from torch import Tensor
from torch.distributions import Distribution, constraints, register_kl

from pyromt.distributions.sparsemap import active_set, nested_bits
from pyromt.distributions.structures import Bits, Categories, Structures, total_scores

SparseKind = Literal["topk", "sparsemap"]
Atoms = tuple[Tensor, Tensor]
"""Values [K, *batch, *event] and their probabilities [K, *batch], the likeliest first. Where a
support has fewer than K, the first value is repeated with probability 0."""


def sparsemax(scores: Tensor) -> Tensor:
    """The distribution nearest to the scores, over the last dimension."""
    ordered = (scores := scores - scores.detach().amax(-1, keepdim=True)).sort(descending=True)[0]
    sizes = torch.arange(1, scores.shape[-1] + 1, device=scores.device)
    # `max` takes the first of equals, which leaves a score on the threshold out of the support.
    return (scores - ((ordered.cumsum(-1) - 1) / sizes).max(-1, keepdim=True).values).relu()


class Sparse(TorchDistribution):
    """A few values for each element of a batch. They are found when they are first needed."""

    arg_constraints = {}  # noqa: RUF012  # type: ignore

    def __init__(self, find: Callable[[], Atoms], batch_shape: Any, event_shape: Any) -> None:
        self.atoms = cache(find)
        super().__init__(torch.Size(batch_shape), torch.Size(event_shape), validate_args=False)

    @property
    def support(self) -> Any:  # type: ignore
        return constraints.independent(constraints.real, len(self.event_shape))

    def expand(self, batch_shape: Any, _instance: Any = None) -> Sparse:  # type: ignore
        def expanded() -> Atoms:
            values, weights = self._atoms_for(len(batch_shape))
            return values.expand(-1, *shape), weights.expand(-1, *batch_shape)

        shape = (*batch_shape, *self.event_shape)
        same = torch.Size(batch_shape) == self.batch_shape
        return self if same else Sparse(expanded, batch_shape, self.event_shape)

    @property
    def sizes(self) -> Tensor:
        """Of each support."""
        return self.atoms()[1].count_nonzero(0)

    @property
    def mode(self) -> Tensor:
        return self.atoms()[0][0]

    @property
    def mean(self) -> Tensor:
        values, weights = self.atoms()
        return (values * self._by_event(weights)).sum(0)

    def entropy(self) -> Tensor:
        return -(self.atoms()[1] * log_or(self.atoms()[1], 0)).sum(0)

    def log_prob(self, value: Tensor) -> Tensor:
        if value is self.atoms()[0]:
            return log_or(self.atoms()[1], -torch.inf)
        values, weights = self._atoms_for(value.dim() - len(self.event_shape))
        chance: Any = 0
        for atom, weight in zip(values, weights, strict=True):
            same = atom == value
            chance = chance + weight * same.all(tuple(range(-len(self.event_shape), 0)))
        return log_or(chance, -torch.inf)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        shape = (*sample_shape, *self.batch_shape)
        return self.from_uniform(self.atoms()[1].new_empty(shape).uniform_())

    def from_uniform(self, noise: Tensor) -> Tensor:
        values, weights = self._atoms_for(noise.dim())
        sums = weights.cumsum(0)
        slots = (sums < (1 - noise) * sums[-1]).sum(0, keepdim=True)
        return values.take_along_dim(self._by_event(slots), 0)[0]

    def _atoms_for(self, batch_dims: int) -> Atoms:
        further = (slice(None), *[None] * (batch_dims - len(self.batch_shape)))
        return self.atoms()[0][further], self.atoms()[1][further]

    def _by_event(self, part: Tensor) -> Tensor:
        return part[(..., *[None] * len(self.event_shape))]


class TopKSparsemax(Sparse):
    """Sparsemax over the k best structures. If fewer survive, it is sparsemax over them all."""

    def __init__(self, structures: Structures, k: int = 10) -> None:
        def find() -> Atoms:
            codes, exist = structures.best(structures.scores.detach(), k)
            scores = total_scores(structures.scores, codes).where(exist, -torch.inf)
            return _atoms(structures, codes, sparsemax(scores))

        super().__init__(find, *_shapes(structures))


class Sparsemax(TopKSparsemax):
    """Over categories, whose `scores` are [..., categories]."""

    def __init__(self, scores: Tensor) -> None:
        super().__init__(Categories(scores), scores.shape[-1])


class SparseMAP(Sparse):
    """Its mean is the nearest to the scores that any distribution has. `k` limits the search."""

    def __init__(self, structures: Structures, k: int | None = None) -> None:
        def find() -> Atoms:
            if isinstance(structures, Bits) and structures.budget is None:
                return _atoms(structures, *nested_bits(structures.scores[..., 0]))
            return _atoms(structures, *active_set(structures, k))

        super().__init__(find, *_shapes(structures))


def sparse_bits(logits: Tensor, kind: SparseKind, k: int) -> Sparse:
    """In place of independent bits. Wide logits are narrowed, as a lone value gets no gradient."""
    return (
        TopKSparsemax(Bits(logits / 4), k) if kind == "topk" else SparseMAP(Bits(logits / 8 + 0.5))
    )


@register_kl(Sparse, Distribution)
def _kl(q: Sparse, p: Distribution) -> Tensor:
    values, weights = q._atoms_for(len(p.batch_shape))
    return (weights * (log_or(weights, 0) - p.log_prob(values))).sum(0)


def _atoms(structures: Structures, codes: Tensor, weights: Tensor) -> Atoms:
    # A search would pass over NaN, and the loss must name it.
    weights = weights.masked_fill(structures.scores.isnan().any((1, 2))[:, None], torch.nan)
    # At a tie, a weight of 0 has a gradient but its value is dropped. The rest must still sum to 1.
    weights = weights.where(weights != 0, 0)
    weights = weights / weights.sum(1, keepdim=True)
    weights, order = weights.sort(dim=1, descending=True, stable=True)
    size = int(weights.count_nonzero(1).max())
    weights, order = weights[:, :size], order[:, :size]
    codes = codes.take_along_dim(order.where(weights != 0, order[:, :1])[..., None], 1)
    values, shape = structures.values(codes).transpose(0, 1), (size, *structures.batch_shape)
    return values.reshape(*shape, *values.shape[2:]), weights.T.reshape(shape)


def _shapes(structures: Structures) -> tuple[torch.Size, torch.Size]:
    nothing = structures.scores.new_zeros(0, 0, structures.scores.shape[1], dtype=torch.long)
    return structures.batch_shape, structures.values(nothing).shape[2:]


def log_or(chance: Tensor, at_zero: float) -> Tensor:
    """With no NaN in the gradient at 0."""
    return chance.where(chance != 0, 1).log().where(chance != 0, at_zero)
