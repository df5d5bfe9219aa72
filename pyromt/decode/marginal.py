"""Next-word probabilities with a latent variable summed out."""

import torch
from torch import Tensor

from pyromt.nn.output import Output
from pyromt.nn.sharing import cast
from pyromt.nn.softmax import at_least_float32, word_logits


class Marginal:
    """p(word | prefix) = sum_d p(z_d | prefix) p(word | prefix, z_d), over D draws of z.

    `output` is laid out as [G, D, ...]. A softmax of summed logits is a normalised product of
    softmaxes, so every draw shares one run of the decoder and of its output layer.
    """

    def __init__(self, output: Output) -> None:
        assert output.shift is not None
        self.output = output
        self.by_draw = self._softmax(output.shift)  # [G, D, V]
        self.posterior = torch.ones_like(at_least_float32(output.shift[:, None, :, 0]))  # [G, K, D]
        self.latest: tuple[Tensor, ...] = ()

    def probabilities(self, states: Tensor, words: Tensor, parents: Tensor) -> Tensor:
        """[G, K, V], once hypothesis parents[g, k] has been extended by words[g, k]."""
        if self.latest:
            self.posterior = self._joint(words, parents)
        self.posterior = self.posterior / self.posterior.sum(-1, keepdim=True)
        by_word = self._softmax(self.output.project(states))
        normalisers = _positive(by_word @ self.by_draw.mT)
        self.latest = (by_word, normalisers)
        mixed = ((self.posterior / normalisers).to(by_word.dtype) @ self.by_draw).mul_(by_word)
        if (bag := self.output.bag) is not None:
            share = self.output.bag_weight
            mixed.baddbmm_(self.posterior.to(bag.dtype), bag, beta=1 - share, alpha=share)
        return mixed

    def keep(self, groups: Tensor) -> Marginal:
        self.output = self.output.keep(groups)
        self.by_draw, self.posterior = self.by_draw[groups], self.posterior[groups]
        self.latest = tuple(part[groups] for part in self.latest)
        return self

    def _joint(self, words: Tensor, parents: Tensor) -> Tensor:
        """p(z_d, word | the parent's prefix), as [G, K, D]."""
        by_word, normalisers = self.latest
        groups = torch.arange(len(words), device=words.device)[:, None]
        chance = self.by_draw[groups, :, words] / normalisers[groups, parents]
        chance = chance * by_word[groups, parents, words][..., None]
        if (bag := self.output.bag) is not None:
            chance = chance.lerp(bag[groups, :, words].to(chance.dtype), self.output.bag_weight)
        return _positive(chance * self.posterior[groups, parents])

    def _softmax(self, states: Tensor) -> Tensor:
        return word_logits(states, cast(self.output.embedding.table, states.dtype)).softmax(-1)


def _positive(x: Tensor) -> Tensor:
    return at_least_float32(x).clamp(min=torch.finfo(torch.float32).tiny)
