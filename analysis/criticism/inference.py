"""SVI or NUTS for a small smooth model, in coordinates where its posterior is nearly N(0, I).

Counts in the millions make these posteriors very narrow. Both methods therefore start from the
Laplace approximation, and need a few hundred steps whatever the size of the text.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from pyro.infer import MCMC, NUTS, SVI, Trace_ELBO
from pyro.optim import ClippedAdam
from pyro.poutine.util import prune_subsample_sites
from torch import Tensor
from torch.distributions import biject_to

from pyromt.hardware import seeded

Method = Literal["svi", "nuts"]

CHAINS, DRAWS = 4, 100
_STEPS, _PARTICLES, _WARMUP, _THINNING = 100, 32, 50, 3


class Posterior(NamedTuple):
    draws: dict[str, Tensor]
    """Each latent site, as [CHAINS * DRAWS, ...]."""
    diverging: Tensor | None = None
    """For NUTS, whether any step on the way to each draw diverged."""


def infer(model: Callable[[], Any], method: Method = "svi", seed: int = 0) -> Posterior:
    """The model works in float64, and its one plate, if any, is at dim=-1."""
    with _isolated(seed):
        whitened = Whitened(model)
        noise, diverging = (_svi(whitened), None) if method == "svi" else _nuts(whitened)
        values, _ = whitened.values(noise)
    return Posterior(values, diverging)


class Whitened:
    """The model, with all its latents as a function of one site "u"."""

    def __init__(self, model: Callable[[], Any]) -> None:
        trace: Any = prune_subsample_sites(poutine.trace(model).get_trace())
        self.model = model
        self.sites = {name: trace.nodes[name]["fn"] for name in trace.stochastic_nodes}
        self.sizes = [site.shape().numel() for site in self.sites.values()]
        self.mode = torch.zeros(sum(self.sizes), dtype=torch.float64)
        self.root = torch.eye(len(self.mode), dtype=torch.float64)
        for _ in range(2):  # the first curvature makes the second search precise
            self._move_to_mode()

    def values(self, u: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """The model's latents, and the log-Jacobian up to a constant."""
        values, log_jacobian = {}, torch.zeros(())
        parts = (self.mode + u @ self.root).split(self.sizes, -1)
        for (name, site), part in zip(self.sites.items(), parts, strict=True):
            transform = biject_to(site.support)
            value = transform(free := part.reshape(u.shape[:-1] + site.shape()))
            change = transform.log_abs_det_jacobian(free, value)
            values[name] = value
            log_jacobian = log_jacobian + change.reshape(*u.shape[:-1], -1).sum(-1)
        return values, log_jacobian

    def __call__(self) -> None:
        u = pyro.sample("u", dist.Normal(torch.zeros_like(self.mode), 1).to_event(1).mask(False))
        values, log_jacobian = self.values(u)
        pyro.factor("jacobian", log_jacobian)
        if u.dim() > 1:  # particles arrive as [P, 1, ...], where 1 stands for the plate
            values = {n: v[:, 0] if self.sites[n].batch_shape else v for n, v in values.items()}
        poutine.condition(self.model, values)()

    def energy(self, u: Tensor) -> Tensor:
        model: Any = poutine.condition(self, {"u": u})
        return -poutine.trace(model).get_trace().log_prob_sum()  # type: ignore

    def _move_to_mode(self) -> None:
        u = torch.zeros_like(self.mode, requires_grad=True)
        search = torch.optim.LBFGS(
            [u], max_iter=100, tolerance_change=1e-4, line_search_fn="strong_wolfe"
        )

        def closure() -> Any:
            search.zero_grad()
            (energy := self.energy(u)).backward()
            return energy

        search.step(closure)
        hessian = torch.autograd.functional.hessian(self.energy, u.detach())
        curvatures, axes = torch.linalg.eigh(hessian)
        self.mode = self.mode + u.detach() @ self.root
        self.root = (axes * curvatures.abs().clamp(min=1e-2).rsqrt()).T @ self.root


def _svi(model: Whitened) -> Tensor:
    def posterior() -> Any:
        loc = pyro.param("loc", torch.zeros_like(model.mode))
        scale = pyro.param("scale", torch.ones_like(model.mode), dist.constraints.positive)
        return dist.Normal(loc, scale).to_event(1)

    elbo = Trace_ELBO(_PARTICLES, max_plate_nesting=1, vectorize_particles=True)
    optimiser = ClippedAdam({"lr": 0.1, "lrd": 0.01 ** (1 / _STEPS)})
    svi = SVI(model, lambda: pyro.sample("u", posterior()), optimiser, elbo)
    for _ in range(_STEPS):
        svi.step()
    return posterior().sample((CHAINS * DRAWS,))


def _nuts(model: Whitened) -> tuple[Tensor, Tensor]:
    chains, diverging = [], torch.zeros(CHAINS, DRAWS * _THINNING, dtype=torch.bool)
    for chain in range(CHAINS):
        kernel = NUTS(potential_fn=lambda at: model.energy(at["u"]), adapt_mass_matrix=False)
        start = {"u": torch.randn_like(model.mode)}
        mcmc = MCMC(kernel, DRAWS * _THINNING, _WARMUP, start, disable_progbar=True)
        mcmc.run()
        chains.append(mcmc.get_samples()["u"][::_THINNING])
        diverging[chain, mcmc.diagnostics()["divergences"]["chain 0"]] = True
    return torch.cat(chains), diverging.view(-1, _THINNING).any(1)


@contextmanager
def _isolated(seed: int) -> Iterator[None]:
    """Leaves the caller's parameters and random state alone."""
    with (
        pyro.get_param_store().scope(),
        pyro.validation_enabled(False),
        torch.enable_grad(),
        seeded(seed, torch.device("cpu")),
    ):
        yield
