"""Pyro's mean-field ELBO, opened up for extra terms."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from pyro import poutine
from pyro.infer import TraceMeanField_ELBO
from pyro.infer.util import is_validation_enabled
from pyro.poutine.trace_struct import Trace
from pyro.util import check_site_shape
from torch import Tensor, nn

from pyromt.infer.objective import Objective, Term
from pyromt.nn.sharing import shared_work


class NotFinite(FloatingPointError):
    """The loss or a gradient was NaN or infinite. The gradients have been cleared."""


class ELBO(TraceMeanField_ELBO):
    """Equals `TraceMeanField_ELBO` until terms change it. They apply in the order given.

    After a call, `report` has each part by name, summed over the batch and unweighted, and
    `estimators` says how each site was treated. A training step reads from the device once.
    """

    def __init__(self, *terms: Term, **options: Any) -> None:
        super().__init__(**options)
        self.terms = nn.ModuleList(terms)
        self.step = 0
        self.report: dict[str, float] = {}
        self.estimators: dict[str, str] = {}

    def loss(self, model: Callable, guide: Callable, *args: Any, **kwargs: Any) -> float:
        with torch.no_grad():
            loss, totals = self._estimate(model, guide, args, kwargs)
        return self._read(totals, loss)[0]

    def differentiable_loss(  # type: ignore
        self, model: Callable, guide: Callable, *args: Any, **kwargs: Any
    ) -> Tensor:
        """For torch's own optimisers. It counts as a step, and leaves `report` alone."""
        loss, _ = self._estimate(model, guide, args, kwargs)
        self.step += torch.is_grad_enabled()
        return loss

    def loss_and_grads(self, model: Callable, guide: Callable, *args: Any, **kwargs: Any) -> float:
        with poutine.trace(param_only=True) as capture:
            loss, totals = self._estimate(model, guide, args, kwargs)
        if loss.requires_grad:
            loss.backward(retain_graph=self.retain_graph)
        self.step += 1
        sites: Any = capture.trace.nodes
        leaves = {name: site["value"].unconstrained() for name, site in sites.items()}
        grads = {name: leaf.grad for name, leaf in leaves.items() if leaf.grad is not None}
        value, norm = self._read(totals, loss, nn.utils.get_total_norm(grads.values()))
        if not (math.isfinite(value) and math.isfinite(norm)):
            for leaf in leaves.values():
                leaf.grad = None
            raise NotFinite(f"Step {self.step}: {self._blame(grads)} is not finite.")
        return value

    def state_dict(self) -> dict[str, Any]:
        return {"step": self.step, "terms": self.terms.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step = state["step"]
        self.terms.load_state_dict(state["terms"])

    def _get_trace(
        self, model: Callable, guide: Callable, args: Any, kwargs: Any
    ) -> tuple[Trace, Trace]:
        """Unlike Pyro's, scores nothing yet: that would do unused work and wait for the device."""
        guide_trace = poutine.trace(guide).get_trace(*args, **kwargs)
        model_trace = poutine.trace(poutine.replay(model, guide_trace)).get_trace(*args, **kwargs)
        return model_trace, guide_trace

    def _estimate(
        self, model: Callable, guide: Callable, args: Any, kwargs: Any
    ) -> tuple[Tensor, dict[str, Tensor]]:
        loss: Any = 0.0
        totals: dict[str, Any] = defaultdict(float)
        with shared_work():
            for traces in self._get_traces(model, guide, args, kwargs):
                objective = Objective(*traces, step=self.step)
                if is_validation_enabled():
                    self._check_shapes(objective, traces[0])
                for term in self.terms:
                    term(objective)
                self._declare_estimators(objective)
                for name, part in objective.parts.items():
                    total = part.sum() / self.num_particles
                    totals[name] += total.detach()
                    if weight := objective.weights[name]:
                        loss = loss - weight * total
        return loss, totals

    def _check_shapes(self, objective: Objective, model_trace: Trace) -> None:
        for name, site in objective.sites.items():
            if site.model is not None:
                part = objective.parts[f"{'log_p' if site.guide is None else 'kl'}.{name}"]
                scored: Any = {**model_trace.nodes[name], "log_prob": part}
                check_site_shape(scored, self.max_plate_nesting)  # type: ignore

    def _declare_estimators(self, objective: Objective) -> None:
        self.estimators = {name: site.estimator for name, site in objective.sites.items()}
        for site in objective.sites.values():
            if site.needs_score_function and torch.is_grad_enabled():
                raise ValueError(
                    f"Site {site.name!r} is not reparameterised, so its guide would get no "
                    "gradient from the likelihood. Add a ScoreFunction term for it."
                )

    def _read(self, totals: dict[str, Tensor], *scalars: Tensor) -> list[float]:
        device = scalars[0].device
        stacked = torch.stack([x.detach().to(device) for x in (*scalars, *totals.values())])
        values = stacked.tolist()
        self.report = dict(zip(totals, values[len(scalars) :], strict=True))
        return values[: len(scalars)]

    def _blame(self, grads: dict[str, Tensor]) -> str:
        if parts := [name for name, total in self.report.items() if not math.isfinite(total)]:
            return f"the loss at {', '.join(parts)}"
        broken = [name for name, grad in grads.items() if not grad.norm().isfinite()] or list(grads)
        others = f" (and {len(broken) - 1} more)" if len(broken) > 1 else ""
        return f"the gradient at {broken[-1]}{others}"
