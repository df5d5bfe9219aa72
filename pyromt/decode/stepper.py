"""What beam search and sampling have in common."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from pyromt.data.symbols import EOS
from pyromt.decode.marginal import Marginal
from pyromt.errors import Diverged
from pyromt.nn.decoder import Cache
from pyromt.nn.output import Output
from pyromt.nn.softmax import at_least_float32

BLOCK = 64


@dataclass(frozen=True)
class Decoded:
    """K outputs for each of G groups."""

    ids: Tensor  # [G, K, T], ending in EOS and padded
    log_probs: Tensor  # [G, K]; -inf where a search found fewer than K


class Stepper:
    """Next-word probabilities for G groups of hypotheses, within each group's length limits."""

    def __init__(
        self, cache: Cache, output: Output | Marginal, limits: Tensor, min_length: int = 0
    ) -> None:
        self.cache, self.output, self.limits, self.min_length = cache, output, limits, min_length
        self.groups = torch.arange(len(limits), device=limits.device)
        self.length = 0

    def step(self, words: Tensor, parents: Tensor) -> Tensor:
        """[G, K, blocks, BLOCK]. Searches pick a block and then a word, to read the rest once.

        A word that the limits rule out gets 0, and the others keep the model's probability.
        """
        states = self.cache.step(words, parents)
        if isinstance(self.output, Marginal):
            probabilities = self.output.probabilities(states, words, parents)
        else:
            probabilities = self.output.probabilities(states)
        if probabilities[..., EOS].isnan().any():  # a softmax spreads NaN over its whole row
            raise Diverged
        at_limit = (self.limits <= self.length).nonzero().squeeze(1)
        endings = probabilities[at_limit, :, EOS].clamp(min=torch.finfo(probabilities.dtype).tiny)
        if self.length < self.min_length:
            probabilities[..., EOS] = 0
        probabilities[at_limit] = 0
        probabilities[at_limit, :, EOS] = endings
        self.length += 1
        if spare := -probabilities.shape[-1] % BLOCK:
            probabilities = F.pad(probabilities, (0, spare))
        return probabilities.unflatten(-1, (-1, BLOCK))

    def narrow(self, going: Tensor, *parts: Tensor) -> tuple[Tensor, ...]:
        """Drops the groups that are not `going`, here and from `parts`, once it repays the copy.

        `groups` goes on naming the others by their first index.
        """
        rows = going.nonzero().squeeze(1)
        if len(rows) > 0.8 * len(going):
            return parts
        self.cache.keep(rows)
        self.output = self.output.keep(rows)
        self.limits, self.groups = self.limits[rows], self.groups[rows]
        return tuple(part[rows] for part in parts)


def log(probabilities: Tensor) -> Tensor:
    return at_least_float32(probabilities).log()
