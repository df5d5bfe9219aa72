"""Gates: distributions on [0, 1] that are exactly 0 or exactly 1 with positive probability.

Louizos, Welling and Kingma (2018); Bastings, Aziz and Titov (2019).
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from pyro.distributions import TorchDistribution
from torch import Tensor
from torch.distributions import Distribution, constraints, register_kl
from torch.distributions.utils import broadcast_all, clamp_probs

# (0, 1) is stretched by this much at each end.
_MARGIN = 0.1
_WIDTH = 1 + 2 * _MARGIN
_NODES = 48


class Gate(TorchDistribution):
    """Point masses p0 at 0 and p1 at 1, and a density g between them that holds the rest."""

    support = constraints.unit_interval  # type: ignore
    has_rsample = True

    def log_masses(self) -> tuple[Tensor, Tensor]:
        """log p0 and log p1."""
        raise NotImplementedError

    def log_density(self, value: Tensor) -> Tensor:
        """log g, which is finite at 0 and 1 too."""
        raise NotImplementedError

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        at_0, at_1 = self.log_masses()
        return torch.where(value == 0, at_0, torch.where(value == 1, at_1, self.log_density(value)))

    @property
    def mean(self) -> Tensor:
        at_1 = self.log_masses()[1]
        return at_1.exp() + _integral(lambda h: h * self.log_density(h).exp(), like=at_1)

    @property
    def mode(self) -> Tensor:
        """0, 1, or the mean if the values between are together likelier than either."""
        at_0, at_1 = (mass.exp() for mass in self.log_masses())
        likelier_end = (at_1 > at_0).to(at_0.dtype)
        return likelier_end.where(torch.maximum(at_0, at_1) > 1 - at_0 - at_1, self.mean)

    def entropy(self) -> Tensor:
        at_0, at_1 = self.log_masses()

        def integrand(h: Tensor) -> Tensor:
            log_g = self.log_density(h)
            return log_g.exp() * log_g

        return -at_0.exp() * at_0 - at_1.exp() * at_1 - _integral(integrand, like=at_0)


@register_kl(Gate, Gate)
def _kl(q: Gate, p: Gate) -> Tensor:
    """By quadrature. A sampled KL has the wrong gradient: it misses the jumps at 0 and 1."""
    (q0, q1), (p0, p1) = q.log_masses(), p.log_masses()
    ends = q0.exp() * (q0 - p0) + q1.exp() * (q1 - p1)

    def integrand(h: Tensor) -> Tensor:
        log_g = q.log_density(h)
        return log_g.exp() * (log_g - p.log_density(h))

    return ends + _integral(integrand, like=ends)


class Rectified(Gate):
    """Stretches any distribution on (0, 1) that has a `cdf` to (-0.1, 1.1), then clamps it."""

    arg_constraints = {}  # noqa: RUF012  # type: ignore

    def __init__(self, base: Distribution, validate_args: bool | None = None) -> None:
        self.base, self.has_rsample = base, base.has_rsample
        super().__init__(base.batch_shape, validate_args=validate_args)

    def expand(self, batch_shape: Any, _instance: Any = None) -> Rectified:  # type: ignore
        return Rectified(self.base.expand(batch_shape), self._validate_args)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        draw = self.base.rsample if self.has_rsample else self.base.sample
        return _rectify(draw(torch.Size(sample_shape)))

    def log_masses(self) -> tuple[Tensor, Tensor]:
        below_0, below_1 = (self.base.cdf(torch.tensor(_unstretch(end))) for end in (0.0, 1.0))
        return _finite_log(below_0), _finite_log(1 - below_1)

    def log_density(self, value: Tensor) -> Tensor:
        return self.base.log_prob(_unstretch(value)) - math.log(_WIDTH)


class HardKuma(Gate):
    """`Rectified(Kumaraswamy(a, b))`, in logarithms so that extreme shapes stay finite."""

    arg_constraints = dict.fromkeys("ab", constraints.positive)  # type: ignore

    def __init__(self, a: Any, b: Any, validate_args: bool | None = None) -> None:
        self.a, self.b = broadcast_all(a, b)
        super().__init__(self.a.shape, validate_args=validate_args)

    def expand(self, batch_shape: Any, _instance: Any = None) -> HardKuma:  # type: ignore
        return HardKuma(self.a.expand(batch_shape), self.b, self._validate_args)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return self.from_uniform(self.a.new_empty(self._extended_shape(sample_shape)).uniform_())

    def from_uniform(self, noise: Tensor) -> Tensor:
        return _rectify((_log1mexp(clamp_probs(noise).log() / self.b) / self.a).exp())

    def log_masses(self) -> tuple[Tensor, Tensor]:
        a, b = self.a.double(), self.b.double()  # (1/12) ** a leaves float32's range at a = 36
        above_0, above_1 = (b * _log1mexp(a * math.log(_unstretch(end))) for end in (0, 1))
        return _log1mexp(above_0).to(self.a.dtype), above_1.to(self.a.dtype)

    def log_density(self, value: Tensor) -> Tensor:
        a, b, log_k = self.a, self.b, _unstretch(value).log()
        return (a * b / _WIDTH).log() + (a - 1) * log_k + (b - 1) * _log1mexp(a * log_k)


class HardUniform(Gate):
    """Any masses at 0 and 1, with the rest spread evenly between them."""

    arg_constraints = dict.fromkeys(["p0", "p1", "between"], constraints.unit_interval)  # type: ignore

    def __init__(self, p0: Any = 0.4, p1: Any = 0.4, validate_args: bool | None = None) -> None:
        self.p0, self.p1 = broadcast_all(p0, p1)
        self.between = 1 - (self.p0 + self.p1)
        super().__init__(self.p0.shape, validate_args=validate_args)

    def expand(self, batch_shape: Any, _instance: Any = None) -> HardUniform:  # type: ignore
        return HardUniform(self.p0.expand(batch_shape), self.p1, self._validate_args)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        uniform = self.p0.new_empty(self._extended_shape(sample_shape)).uniform_()
        return ((uniform - self.p0) / clamp_probs(self.between)).clamp(0, 1)

    def log_masses(self) -> tuple[Tensor, Tensor]:
        return _finite_log(self.p0), _finite_log(self.p1)

    def log_density(self, value: Tensor) -> Tensor:
        return _finite_log(self.between) + torch.zeros_like(value)


def _rectify(value: Tensor) -> Tensor:
    return (_WIDTH * value - _MARGIN).clamp(0, 1)


def _unstretch(value: Any) -> Any:
    return (value + _MARGIN) / _WIDTH


def _integral(function: Callable[[Tensor], Tensor], like: Tensor) -> Tensor:
    """Over (0, 1), by Gauss-Legendre. Stretching leaves a base's singularities outside."""
    nodes, weights = (x.view(-1, *[1] * like.dim()) for x in _rule(like.dtype, like.device))
    return (weights * function(nodes)).sum(0)


@cache
@torch.inference_mode(False)
def _rule(dtype: torch.dtype, device: torch.device) -> tuple[Tensor, ...]:
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    return tuple(torch.tensor(x / 2, dtype=dtype, device=device) for x in (nodes + 1, weights))


def _finite_log(x: Tensor) -> Tensor:
    return x.clamp(min=torch.finfo(x.dtype).tiny).log()


def _log1mexp(x: Tensor) -> Tensor:
    """log(1 - exp(x)). Each branch is fed only its own range, or its NaN gradient would leak."""
    split = -math.log(2)
    near_0 = _finite_log(-x.clamp(min=split).expm1())
    return torch.where(x > split, near_0, (-x.clamp(max=split).exp()).log1p())
