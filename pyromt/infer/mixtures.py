"""Gradients for a guide that is a `GaussianMixture`: pathwise within each component."""

from collections.abc import Callable
from typing import Any

import torch
from pyro.poutine.messenger import Messenger
from torch import Tensor

from pyromt.distributions.mixture import ChosenComponents, GaussianMixture
from pyromt.infer.estimators import ScoreFunction
from pyromt.infer.objective import Objective, Term


class SumComponents(Term):
    """Draws from every component, and weights each part of the objective by the guide's weights.

    The draws lie left of the site's plates, which must be all the model's; give the ELBO their
    number as `max_plate_nesting`. Put this after terms that add parts, and before constraints.
    """

    def __init__(self, site: str) -> None:
        super().__init__()
        self.site = site

    def handle(self, guide: Callable) -> Callable:
        return _Choose(self.site, _every_component)(guide)

    def forward(self, objective: Objective) -> None:
        weights = objective.sites[self.site].guide.log_weights.exp()
        for name, part in objective.parts.items():
            if part.dim() == weights.dim():
                objective.parts[name] = (weights * part).sum(0)


class SampleComponent(ScoreFunction):
    """Draws from one component. Only the guide's weights need the score function."""

    def handle(self, guide: Callable) -> Callable:
        return _Choose(self.site, lambda q: q.draw_components(q.batch_shape))(guide)

    def forward(self, objective: Objective) -> None:
        site = objective.sites[self.site]
        self._reinforce(objective, site, site.guide.log_weights, self._advantage(objective, site))


def _every_component(q: GaussianMixture) -> Tensor:
    components = torch.arange(q.logits.shape[-1], device=q.logits.device)
    return components.expand(*q.batch_shape, -1).movedim(-1, 0)


class _Choose(Messenger):
    def __init__(self, site: str, choose: Callable[[GaussianMixture], Tensor]) -> None:
        super().__init__()
        self.site, self.choose = site, choose

    def _pyro_sample(self, msg: Any) -> None:
        if msg["name"] == self.site:
            msg["fn"] = ChosenComponents(msg["fn"], self.choose(msg["fn"]))
