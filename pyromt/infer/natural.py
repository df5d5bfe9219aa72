"""Stochastic natural-gradient steps (Sato 2001; Hoffman et al. 2013) for Dirichlet priors.

A guide keeps counts, and its probabilities are their shares. A batch's objective is its
log-likelihood plus its share of the log-prior. The natural gradient of that by the counts is

    expected counts + share (pseudo-counts - counts)

so a step of 1 on the whole corpus is a step of EM.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from pyro.optim import PyroOptim
from torch import Tensor

from pyromt.infer.loss import Loss

_MOST_FORGOTTEN = 0.3


class ExpectedCounts(Loss):
    """Leaves natural gradients in each `Dirichlets` site's `log_counts`, for `NaturalGradient`.

    They are multiplied by `rate`, unless the step would then forget too much of the counts. The
    loss leaves the priors out.
    """

    def __init__(self, log_counts: Mapping[str, Tensor], rate: float = 1.0) -> None:
        super().__init__()
        self.log_counts, self.rate, self.epochs = log_counts, rate, 0.0

    def expect(self, sites: Any) -> tuple[dict[str, float], dict[Tensor, Tensor]]:
        """Each observed site's log-likelihood, and expected counts under each latent's value."""
        raise NotImplementedError

    @torch.no_grad()
    def loss_and_grads(self, model: Callable, guide: Callable, *args: Any, **kwargs: Any) -> float:
        sites: Any = self._get_trace(model, guide, args, kwargs)[0].nodes
        log_probs, counts = self.expect(sites)
        share = sites[next(iter(self.log_counts))]["scale"]
        rate = min(self.rate, max(1, _MOST_FORGOTTEN / share))
        for name, leaf in self.log_counts.items():
            excess = leaf.exp().sub_(sites[name]["fn"].pseudo_counts).mul_(rate * share)
            leaf.grad = excess.sub_(counts[sites[name]["value"]].to(leaf), alpha=rate)
        self.step, self.epochs = self.step + 1, self.epochs + share
        self.report = {f"log_p.{name}": value for name, value in log_probs.items()}
        return -sum(log_probs.values())

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"epochs": self.epochs}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.epochs = state["epochs"]


class NaturalGradient(PyroOptim):
    """Takes a step of 1 in the counts. They are kept as logarithms, which suit other optimisers."""

    def __init__(self) -> None:
        super().__init__(torch.optim.SGD, {})
        self.learning_rate = 1.0

    @torch.no_grad()
    def __call__(self, params: Any = (), *args: Any, **kwargs: Any) -> None:
        for leaf in params:
            # Rounding could otherwise take a count that has vanished below 0.
            leaf.exp_().sub_(leaf.grad).clamp_(min=1e-12).log_()
            leaf.grad = None

    def get_state(self) -> dict[str, Any]:
        return {}

    def set_state(self, state_dict: dict[str, Any]) -> None:
        pass
