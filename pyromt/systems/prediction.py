"""Reading a translator's distributions off its Pyro model, so that no system writes them twice."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import pyro
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch import Tensor
from torch.distributions import Distribution

from pyromt.data.batch import Batch
from pyromt.distributions import Words

Pick = Callable[[Distribution], Tensor]


def translations(
    model: Callable[[Batch], None], source: Tensor, pick: Pick, draws: int | None = None
) -> Words:
    """The distribution at site "y", when `pick` chooses each latent from its prior."""
    try:
        with _StopAtWords(pick), pyro.plate("draws", draws, dim=-2) if draws else nullcontext():
            model(Batch(source))
    except _Reached as site:
        return site.args[0]
    raise TypeError('A translator\'s model needs a site "y" with a Words distribution.')


class _Reached(Exception):
    """Carries the site's distribution out, and spares the rest of the model."""


class _StopAtWords(Messenger):
    def __init__(self, pick: Pick) -> None:
        super().__init__()
        self.pick = pick

    def _pyro_sample(self, msg: Any) -> None:
        if msg["name"] == "y" and isinstance(msg["fn"], Words):
            raise _Reached(msg["fn"])
        if msg["value"] is None and not site_is_subsample(msg):
            msg["value"] = self.pick(msg["fn"])
