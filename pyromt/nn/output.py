"""From decoder states to word probabilities, with a latent variable's part in them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pyromt.data.symbols import FIRST_OUTPUT
from pyromt.nn.layers import Embedding, Linear
from pyromt.nn.layout import Layout
from pyromt.nn.sharing import cast
from pyromt.nn.softmax import at_least_float32, shifted_log_probs, word_log_probs, word_logits

_Scores = tuple[Tensor, Callable[[], Tensor]]


class WordScores(NamedTuple):
    log_probs: Tensor
    """[..., B, T], and 0 at padding, as is `uniform`."""
    uniform: Callable[[], Tensor]
    """The decoder's log-probability averaged over the vocabulary, for label smoothing."""
    log_softmaxes: Callable[[], Tensor]
    """The decoder's whole distribution [N, V - FIRST_OUTPUT] at each real word, under one draw."""


@dataclass(frozen=True)
class Output:
    """p(word) = (1 - bag_weight) softmax(E (project(state) + shift)) + bag_weight exp(bag).

    `shift` [..., B, D] and `bag` [..., B, V] hold for a whole sentence. Their leading dimensions
    are draws of a latent variable, which all share one run of the decoder.
    """

    embedding: Embedding
    project: Callable[[Tensor], Tensor] = lambda states: states
    shift: Tensor | None = None
    bag: Tensor | None = None
    bag_weight: float = 0.0

    def mixed_with(self, bag: Tensor | None, weight: float) -> Output:
        shift = self.shift
        if bag is not None and (shift is None or shift.dim() < bag.dim()):
            # The shift's shape is what says how many draws there are.
            zeros = bag.new_zeros(*bag.shape[:-1], self.embedding.table.shape[1])
            shift = zeros if shift is None else shift + zeros
        return replace(self, shift=shift, bag=bag, bag_weight=weight)

    def score(self, states: Tensor, ids: Tensor) -> WordScores:
        """Scores `ids` [B, T] from their packed decoder states."""
        layout, states = Layout.of(ids), self.project(states)
        if self.shift is not None and self.shift.shape[:-2].numel() > 1:
            own, uniform = self._score_draws(layout.unpack(states), self.shift, ids)
        else:
            own, uniform = self._score_rows(states, layout, ids)
        log_probs = own
        if self.bag is not None and self.bag_weight:
            from_bag = self.bag.gather(-1, ids.expand(*self.bag.shape[:-1], -1))
            log_probs = torch.logaddexp(
                own + math.log1p(-self.bag_weight), from_bag + math.log(self.bag_weight)
            )

        def log_softmaxes() -> Tensor:
            table = cast(self.embedding.table, states.dtype)[FIRST_OUTPUT:]
            real = self._shifted(states, layout)[: layout.tokens]
            return at_least_float32(real @ table.T).log_softmax(-1)

        return WordScores(log_probs * layout.mask, lambda: uniform() * layout.mask, log_softmaxes)

    def probabilities(self, states: Tensor) -> Tensor:
        """[G, K, V] for the states of a search, after `for_groups`."""
        states = self.project(states)
        if self.shift is not None:
            states = states + self.shift
        probabilities = word_logits(states, cast(self.embedding.table, states.dtype)).softmax(-1)
        if self.bag is not None:
            probabilities.lerp_(self.bag, self.bag_weight)
        return probabilities

    def for_groups(self, arrange: Callable[[Tensor], Tensor]) -> Output:
        """Lays the sentence-level parts out as [G, K or 1, ...], the bag as probabilities."""
        dtype = self.embedding.dtype
        mixed = self.bag is not None and self.bag_weight
        return replace(
            self,
            shift=None if self.shift is None else arrange(self.shift.to(dtype)),
            bag=arrange(self.bag.exp().to(dtype)) if self.bag is not None and mixed else None,
        )

    def keep(self, groups: Tensor) -> Output:
        shift, bag = (None if part is None else part[groups] for part in (self.shift, self.bag))
        return replace(self, shift=shift, bag=bag)

    def _shifted(self, states: Tensor, layout: Layout) -> Tensor:
        """Packed states, under the first draw."""
        if self.shift is None:
            return states
        return states + F.embedding(layout.sentences, self.shift.flatten(0, -2)).to(states.dtype)

    def _score_rows(self, states: Tensor, layout: Layout, ids: Tensor) -> _Scores:
        states, table, words = self._shifted(states, layout), self.embedding.table, layout.pack(ids)
        log_probs = word_log_probs(states, cast(table, states.dtype), words)

        def uniform() -> Tensor:
            return layout.unpack(log_probs + (states * self._gap(words)).sum(1))

        return layout.unpack(log_probs), uniform

    def _score_draws(self, states: Tensor, shift: Tensor, ids: Tensor) -> _Scores:
        table = cast(self.embedding.table, states.dtype)
        shifts = shift.flatten(0, -3).transpose(0, 1).to(states.dtype)  # [B, draws, D]
        log_probs = shifted_log_probs(states, shifts, table, ids)

        def by_draw(scores: Tensor) -> Tensor:
            return scores.transpose(0, 1).unflatten(0, shift.shape[:-2])

        def uniform() -> Tensor:
            gap = self._gap(ids)
            return by_draw(log_probs + (states * gap).sum(2)[:, None] + shifts.to(gap) @ gap.mT)

        return by_draw(log_probs), uniform

    def _gap(self, words: Tensor) -> Tensor:
        """Log-probabilities differ as logits do, so their mean needs no second softmax."""
        table = self.embedding.table
        return table[FIRST_OUTPUT:].mean(0) - F.embedding(words, table)


class LatentOutput(nn.Module):
    """Concatenates a latent embedding to the decoder state and projects back to its width.

    The projection is kept as two blocks, so the latent's block runs once a sentence.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.from_state = Linear(width, width)
        self.from_latent = Linear(width, width, gain=0.1)
        nn.init.eye_(self.from_state.weight)  # start as the plain Transformer

    def forward(self, embedding: Embedding, latent: Tensor) -> Output:
        return Output(embedding, self.from_state, self.from_latent(latent))


def bag_of_words(embedding: Embedding, latent: Tensor) -> Tensor:
    """log p(word | latent) [..., V]: one softmax for a whole sentence."""
    dtype = embedding.dtype
    logits = word_logits(latent.to(dtype), cast(embedding.table, dtype))
    return at_least_float32(logits).log_softmax(-1)
