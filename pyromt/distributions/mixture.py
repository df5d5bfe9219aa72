"""Mixtures of diagonal Gaussians, as priors and as guides."""

import math
from typing import Any

import torch
from pyro.distributions import TorchDistribution
from torch import Tensor
from torch.distributions import constraints

from pyromt.distributions.gumbel import gumbel_noise


class GaussianMixture(TorchDistribution):
    """`logits` are [..., K], and `loc` and `scale` [..., K, Z]. Expanding it copies none."""

    arg_constraints = {}  # noqa: RUF012  # type: ignore
    support = constraints.real_vector  # type: ignore

    def __init__(self, logits: Tensor, loc: Tensor, scale: Tensor, batch_shape: Any = None) -> None:
        self.logits, self.loc, self.scale = logits.log_softmax(-1), loc, scale
        batch_shape = loc.shape[:-2] if batch_shape is None else torch.Size(batch_shape)
        super().__init__(batch_shape, loc.shape[-1:], validate_args=False)

    def expand(self, batch_shape: Any, _instance: Any = None) -> GaussianMixture:  # type: ignore
        return GaussianMixture(self.logits, self.loc, self.scale, batch_shape)

    @property
    def mean(self) -> Tensor:
        return (self.logits.exp()[..., None] * self.loc).sum(-2).expand(self.shape())

    @property
    def mode(self) -> Tensor:
        """The centre of the heaviest component."""
        return self.at(self.logits.argmax(-1), self.loc.new_zeros(())).expand(self.shape())

    def log_joint(self, value: Tensor) -> Tensor:
        """log p(component, value), as [..., K]."""
        if self.loc.dim() == 2:  # shared components: products, in float64 as their terms cancel
            z, loc, precision = value.double(), self.loc.double(), self.scale.double() ** -2
            squares = z**2 @ precision.T - 2 * z @ (loc * precision).T + (loc**2 * precision).sum(1)
        else:
            squares = ((value[..., None, :] - self.loc) / self.scale).square().sum(-1)
        normaliser = self.scale.log().sum(-1) + value.shape[-1] * math.log(2 * math.pi) / 2
        return self.logits - normaliser - squares.to(normaliser.dtype) / 2

    def log_prob(self, value: Tensor) -> Tensor:
        shape = torch.broadcast_shapes(self.batch_shape, value.shape[:-1])
        return self.log_joint(value).logsumexp(-1).expand(shape)

    @torch.no_grad()
    def sample(self, sample_shape: Any = ()) -> Tensor:
        shape = self.shape(sample_shape)
        return self.at(self.draw_components(shape[:-1]), self.loc.new_empty(shape).normal_())

    def atoms(self) -> tuple[Tensor, Tensor]:
        """A reparameterised draw [K, ..., Z] from each component, and the components' weights."""
        components = torch.arange(self.logits.shape[-1], device=self.logits.device)
        each = ChosenComponents(self, components.expand(*self.batch_shape, -1).movedim(-1, 0))
        return each.rsample(), each.log_weights.exp()

    def draw_components(self, shape: Any) -> Tensor:
        return (self.logits + gumbel_noise((*shape, self.logits.shape[-1]), self.logits)).argmax(-1)

    def at(self, components: Tensor, noise: Tensor) -> Tensor:
        """The values that standard normal noise gives under these components."""
        return _rows(self.loc, components) + _rows(self.scale, components) * noise


class ChosenComponents(GaussianMixture):
    """A mixture whose draws are reparameterised within given components.

    Densities are still the whole mixture's. `log_weights` are the chosen components' own.
    """

    has_rsample = True

    def __init__(self, mixture: GaussianMixture, components: Tensor) -> None:
        super().__init__(mixture.logits, mixture.loc, mixture.scale, mixture.batch_shape)
        self.components = components
        self.log_weights = _rows(self.logits[..., None], components)[..., 0]

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        noise = self.loc.new_empty(*sample_shape, *self.components.shape, *self.event_shape)
        return self.at(self.components, noise.normal_())


def _rows(table: Tensor, index: Tensor) -> Tensor:
    """table[..., index, :], with the leading dimensions broadcast."""
    if table.dim() == 2:
        return table[index]
    shape = torch.broadcast_shapes(table.shape[:-2], index.shape)
    index = index[..., None, None].expand(*shape, 1, table.shape[-1])
    return table.expand(*shape, -1, -1).gather(-2, index)[..., 0, :]
