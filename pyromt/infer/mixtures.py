"""A sampled gradient for a guide that is a `GaussianMixture`: pathwise within each component."""

from collections.abc import Callable
from typing import Any

from pyro.poutine.messenger import Messenger

from pyromt.distributions.mixture import ChosenComponents
from pyromt.infer.estimators import ScoreFunction
from pyromt.infer.objective import Objective, Traces, Tracing


class SampleComponent(ScoreFunction):
    """Draws from one component. Only the guide's weights need the score function."""

    def trace(
        self, run: Tracing, model: Callable, guide: Callable, args: Any, kwargs: Any
    ) -> Traces:
        return run(model, _Choose(self.site)(guide), args, kwargs)

    def forward(self, objective: Objective) -> None:
        site = objective.sites[self.site]
        self._reinforce(objective, site, site.guide.log_weights, self._advantage(objective, site))


class _Choose(Messenger):
    def __init__(self, site: str) -> None:
        super().__init__()
        self.site = site

    def _pyro_sample(self, msg: Any) -> None:
        if msg["name"] == self.site:
            msg["fn"] = ChosenComponents(q := msg["fn"], q.draw_components(q.batch_shape))
