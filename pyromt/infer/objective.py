"""One draw of the objective, as named parts that terms may reweigh or add to."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Literal

import torch
from pyro import poutine
from pyro.distributions.util import scale_and_mask
from pyro.poutine.trace_struct import Trace
from pyro.poutine.util import site_is_subsample
from torch import Tensor, nn
from torch.distributions import kl_divergence

Estimator = Literal[
    "observed", "analytic KL", "sampled KL", "exact entropy", "sampled entropy", "exact sum"
]
Traces = tuple[Trace, Trace]
Tracing = Callable[[Callable, Callable, Any, Any], Traces]
"""From a model, a guide and their arguments to the model's trace and the guide's."""


@dataclass
class Site:
    name: str
    value: Tensor
    model: Any
    """The model's distribution; None at a guide's auxiliary site."""
    guide: Any
    """The guide's distribution; None at an observed site."""
    scale: Any
    mask: Any
    plates: set[str]
    estimator: Estimator = "observed"
    needs_score_function: bool = False

    def scaled(self, values: Tensor) -> Tensor:
        return scale_and_mask(values, self.scale, self.mask)


class Objective:
    """sum(weights[name] * parts[name].sum()), to be maximised.

    It starts as the ELBO: "log_p.NAME" for each observed site, and "kl.NAME" with weight -1 for
    each latent one. Parts keep their plate dimensions. One with weight 0 is only reported.
    """

    def __init__(
        self, model_trace: Trace, guide_trace: Trace, step: int, run_model: Callable[[], Any]
    ) -> None:
        self.step, self._guide_trace, self._run_model = step, guide_trace, run_model
        self.sites: dict[str, Site] = {}
        self.parts: dict[str, Tensor] = {}
        self.weights: dict[str, float] = {}
        in_model, in_guide = _sample_sites(model_trace), _sample_sites(guide_trace)
        for name in in_model | in_guide:
            p, q = in_model.get(name), in_guide.get(name)
            if p is not None and p["is_observed"]:
                site = self.sites[name] = Site(name, p["value"], p["fn"], None, *_setting(p))
                self.add(f"log_p.{name}", _log_prob(p, site.value))
            elif q is not None:
                self._add_latent(p, q)
            else:
                raise ValueError(f"The guide does not sample the model's latent site {name!r}.")

    def add(self, name: str, values: Tensor, weight: float = 1.0) -> None:
        self.parts[name], self.weights[name] = values, weight

    def slopes(self, names: list[str]) -> dict[str, Any]:
        """How the objective moves with each part: its weight, plus any constraint's pull on it."""
        slopes: dict[str, Any] = {name: self.weights[name] for name in names}
        if live := [name for name in names if self.parts[name].requires_grad]:
            total: Any = sum(self.weights[name] * part.sum() for name, part in self.parts.items())
            found = torch.autograd.grad(total, [self.parts[n] for n in live], retain_graph=True)
            slopes.update(zip(live, found, strict=True))
        return slopes

    def latents(self, pattern: str) -> list[Site]:
        """The latent sites whose names match a pattern such as "z*"."""
        sites = self.sites.values()
        return [
            site for site in sites if site.guide is not None and fnmatchcase(site.name, pattern)
        ]

    def likelihoods_given(
        self, values: dict[str, Tensor], parts: Container[str]
    ) -> dict[str, Tensor]:
        """Those of `parts` that are likelihoods, had the guide drawn `values` instead."""
        drawn = self._guide_trace.copy()
        for name, value in values.items():
            drawn.nodes[name] = {**drawn.nodes[name], "value": value}
        sites = _sample_sites(poutine.trace(poutine.replay(self._run_model, drawn)).get_trace())
        return {
            part: _log_prob(site, site["value"])
            for name, site in sites.items()
            if (part := f"log_p.{name}") in parts
        }

    def _add_latent(self, p: Any, q: Any) -> None:
        name, value, guide = q["name"], q["value"], q["fn"]
        site = self.sites[name] = Site(name, value, p and p["fn"], guide, *_setting(q))
        site.needs_score_function = not guide.has_rsample
        try:
            kl, site.estimator = site.scaled(kl_divergence(guide, site.model)), "analytic KL"
        except NotImplementedError:
            log_q = _log_prob(q, value)
            # At a score-function site, the gradient of log q itself has mean zero.
            kl = log_q if guide.has_rsample else log_q.detach()
            kl, site.estimator = kl - _log_prob(p, value) if p else kl, "sampled KL"
        self.add(f"kl.{name}", kl, -1.0)


class Term(nn.Module):
    """One change to the objective. Its buffers and parameters are saved with a run."""

    extra_steps = 0
    """Further steps that it wants on each draw."""
    poolings = 0
    """1 if it pools over the batch, or 2 if it pools a value that was itself pooled."""

    def forward(self, objective: Objective) -> None:
        raise NotImplementedError

    def trace(
        self, run: Tracing, model: Callable, guide: Callable, args: Any, kwargs: Any
    ) -> Traces:
        """Runs the model and the guide, under any effect handler that this term needs."""
        return run(model, guide, args, kwargs)

    def revisit(self, objective: Objective) -> None:
        """Acts in place of `forward` in those steps, where the objective starts as the KLs."""


def _sample_sites(trace: Trace) -> dict[str, Any]:
    nodes: Any = trace.nodes
    return {
        name: site
        for name, site in nodes.items()
        if site["type"] == "sample"
        and not site_is_subsample(site)
        and not site.get("infer", {}).get("_deterministic")
    }


def _setting(site: Any) -> tuple[Any, Any, set[str]]:
    return site["scale"], site["mask"], {frame.name for frame in site["cond_indep_stack"]}


def _log_prob(site: Any, value: Tensor) -> Tensor:
    return scale_and_mask(site["fn"].log_prob(value), site["scale"], site["mask"])
