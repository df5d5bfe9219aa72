"""Reading a translator's distributions off its Pyro model, so that no system writes them twice."""

from collections.abc import Callable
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
    with _StopAtWords(pick) as stop:
        if draws is None:
            model(Batch(source))
        else:
            with pyro.plate("draws", draws, dim=-2):
                model(Batch(source))
    if stop.words is None:
        raise TypeError('A translator\'s model needs a site "y" with a Words distribution.')
    return stop.words


class _StopAtWords(Messenger):
    def __init__(self, pick: Pick) -> None:
        super().__init__()
        self.pick = pick
        self.words: Words | None = None

    def _pyro_sample(self, msg: Any) -> None:
        if msg["name"] == "y" and isinstance(msg["fn"], Words):
            self.words = msg["fn"]
            msg["value"] = msg["fn"].decoder.lengths[:, None]  # any value stops Pyro sampling one
        elif msg["value"] is None and not site_is_subsample(msg):
            msg["value"] = self.pick(msg["fn"])
