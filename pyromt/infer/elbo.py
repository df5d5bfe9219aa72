"""Pyro's mean-field ELBO, opened up for extra terms, and its enumerating one."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from pyro import poutine
from pyro.infer import TraceEnum_ELBO, TraceMeanField_ELBO
from pyro.infer.util import is_validation_enabled
from pyro.poutine.trace_struct import Trace
from pyro.util import check_site_shape
from torch import Tensor

from pyromt.infer.loss import Loss
from pyromt.infer.objective import Objective, Term
from pyromt.nn.sharing import shared_work


class ELBO(Loss, TraceMeanField_ELBO):  # type: ignore
    """Equals `TraceMeanField_ELBO` until terms change it. They apply in the order given.

    After a call, `estimators` says how each site was treated. A training step reads from the
    device once.
    """

    def __init__(self, *terms: Term, **options: Any) -> None:
        super().__init__(**options)
        self.terms.extend(terms)
        self.estimators: dict[str, str] = {}
        if self.extra_steps and self.num_particles > 1 and not self.vectorize_particles:
            raise ValueError("Extra steps reuse one draw. Set vectorize_particles=True.")
        self._visited: tuple[Trace, dict[str, float]] | None = None
        self._revisiting = False

    def revisits(self) -> Iterator[int]:
        """`for _ in elbo.revisits(): svi.step(batch)` follows a step on the same batch.

        These steps replay its draws and score no observed site. They leave `report` and `step`.
        """
        step, report = self.step, self.report
        self._revisiting = self._visited is not None
        try:
            for number in range(self.extra_steps * self._revisiting):
                self.step = step - 1
                yield number
        finally:
            self.step, self.report, self._visited, self._revisiting = step, report, None, False

    def _get_trace(
        self, model: Callable, guide: Callable, args: Any, kwargs: Any
    ) -> tuple[Trace, Trace]:
        if self._revisiting and self._visited:
            guide = poutine.replay(guide, self._visited[0])
            model = poutine.block(model, hide_types=["observe"])
        terms: Any = self.terms
        run = super()._get_trace
        for term in terms:
            run = partial(term.trace, run)
        return run(model, guide, args, kwargs)

    def _estimate(
        self, model: Callable, guide: Callable, args: Any, kwargs: Any
    ) -> tuple[Tensor, dict[str, Tensor]]:
        loss: Any = 0.0
        totals: dict[str, Any] = defaultdict(float)
        with shared_work():
            for traces in self._get_traces(model, guide, args, kwargs):
                whole = self._vectorized_num_particles(model) if self.vectorize_particles else model
                objective = Objective(
                    traces[0], traces[1], self.step, partial(whole, *args, **kwargs)
                )
                if is_validation_enabled():
                    self._check_shapes(objective, traces[0])
                self._apply_terms(objective, traces[1])
                for name, part in objective.parts.items():
                    # A part that no particle affects is there once for them all.
                    alone = self.vectorize_particles and part.dim() < self.max_plate_nesting
                    total = part.sum() / (1 if alone else self.num_particles)
                    totals[name] += total.detach()
                    if weight := objective.weights[name]:
                        loss = loss - weight * total
        return loss, totals

    def _apply_terms(self, objective: Objective, guide_trace: Trace) -> None:
        terms: Any = self.terms
        if self._revisiting and self._visited:
            objective.weights |= self._visited[1]
            for term in terms:
                term.revisit(objective)
            return
        for term in terms:
            term(objective)
        self._declare_estimators(objective)
        if self.extra_steps and torch.is_grad_enabled():
            self._visited = (guide_trace, objective.weights)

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


class EnumELBO(Loss, TraceEnum_ELBO):  # type: ignore
    """`TraceEnum_ELBO`, which reports its one part as "elbo"."""

    _get_trace = TraceEnum_ELBO._get_trace  # type: ignore

    def _estimate(
        self, model: Callable, guide: Callable, args: Any, kwargs: Any
    ) -> tuple[Tensor, dict[str, Tensor]]:
        loss: Any = TraceEnum_ELBO.differentiable_loss(self, model, guide, *args, **kwargs)
        return loss, {"elbo": -loss.detach()}
