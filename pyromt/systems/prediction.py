"""Reading a system's distributions off its Pyro model, so that no system writes them twice."""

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
Model = Callable[[Batch], None]


def translations(model: Model, source: Tensor, pick: Pick, draws: int | None = None) -> Words:
    """The distribution at site "y", when `pick` chooses each latent from its prior."""
    return words_at("y", model, Batch(source), pick, draws)


def words_at(
    site: str, model: Model, batch: Batch, pick: Pick | None = None, draws: int | None = None
) -> Words:
    plate = pyro.plate("draws", draws, dim=-2) if draws else nullcontext()
    try:
        with _StopAt(site, pick), plate:
            model(batch)
    except _Reached as reached:
        return reached.args[0]
    raise TypeError(f'This system\'s model needs a site "{site}" with a Words distribution.')


class _Reached(Exception):
    """Carries the site's distribution out, and spares the rest of the model."""


class _StopAt(Messenger):
    def __init__(self, site: str, pick: Pick | None) -> None:
        super().__init__()
        self.site, self.pick = site, pick

    def _pyro_sample(self, msg: Any) -> None:
        if msg["name"] == self.site and isinstance(msg["fn"], Words):
            raise _Reached(msg["fn"])
        if self.pick and msg["value"] is None and not site_is_subsample(msg):
            msg["value"] = self.pick(msg["fn"])
