"""What every loss of ours adds to Pyro's: named parts, a step count, and no bad updates."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import pyro.infer
import torch
from pyro import poutine
from pyro.poutine.trace_struct import Trace
from torch import Tensor, nn


class NotFinite(FloatingPointError):
    """The loss or a gradient was NaN or infinite. The gradients have been cleared."""


class Loss(pyro.infer.ELBO):
    """After a call, `report` has each part by name, summed over the batch and unweighted."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.terms = nn.ModuleList()
        self.step = 0
        self.report: dict[str, float] = {}

    @property
    def poolings(self) -> int:
        return max((term.poolings for term in self.terms), default=0)  # type: ignore

    @property
    def extra_steps(self) -> int:
        return max((term.extra_steps for term in self.terms), default=0)  # type: ignore

    def loss(self, model: Callable, guide: Callable, *args: Any, **kwargs: Any) -> float:
        with torch.no_grad():
            loss, totals = self._estimate(model, guide, args, kwargs)
        return self._read(totals, loss)[0]

    def differentiable_loss(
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

    def revisits(self) -> Iterator[int]:
        """Yields once for each further step that a term wants on the batch just stepped."""
        yield from ()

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
        """The loss, and the total of each part."""
        raise NotImplementedError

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
