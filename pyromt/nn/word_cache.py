"""An output layer that gives part of its probability to a short list of words for each sentence."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pyromt.data.symbols import PAD
from pyromt.nn.attention import HIDDEN
from pyromt.nn.layers import Linear
from pyromt.nn.layout import Layout
from pyromt.nn.output import Output, WordScores
from pyromt.nn.sharing import cast
from pyromt.nn.softmax import at_least_float32


class CacheScorer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.hidden, self.query = Linear(width, width), Linear(width, width)
        self.gate = Linear(width, 1, gain=0.1)

    def forward(self, states: Tensor, words: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
        """For states [B, T, D] and lists [B, M]: log g, and log (1 - g) p_cache as [B, T, M]."""
        hidden, listed = self.hidden(states).tanh(), (words != PAD)[:, None]
        logits = self.query(hidden) @ F.embedding(words, cast(table, states.dtype)).mT
        logits = at_least_float32(logits).masked_fill(~listed, HIDDEN)
        # It starts near 1, and is 1 where the list is empty.
        gate = (at_least_float32(self.gate(hidden)) + 4).masked_fill(~listed.any(2, True), -HIDDEN)
        return F.logsigmoid(gate), F.logsigmoid(-gate) + logits.log_softmax(2)


@dataclass(frozen=True, kw_only=True)
class CachedOutput(Output):
    """p(word) = g softmax + (1 - g) p_cache (Kuang et al. 2018)."""

    scorer: CacheScorer
    lists: Callable[[Tensor | None], Tensor]
    """Distinct words [B, M], padded, given the batch's targets if they are known."""

    def score(self, states: Tensor, ids: Tensor) -> WordScores:
        scores, layout, words = super().score(states, ids), Layout.of(ids), self.lists(ids)
        own, cached = self.scorer(layout.unpack(states), words, self.embedding.table)
        found, place = (words[:, None] == ids[..., None]).max(2, keepdim=True)
        cached = cached.gather(2, place).masked_fill(~found, HIDDEN)
        mixed = torch.logaddexp(own[..., 0] + scores.log_probs, cached[..., 0])
        return scores._replace(log_probs=mixed * layout.mask)

    def probabilities(self, states: Tensor) -> Tensor:
        words, plain = self.lists(None), super().probabilities(states)
        own, cached = (
            p.exp().to(plain.dtype) for p in self.scorer(states, words, self.embedding.table)
        )
        return plain.mul_(own).scatter_add_(2, words[:, None].expand_as(cached), cached)

    def for_groups(self, arrange: Callable[[Tensor], Tensor]) -> Output:
        words = arrange(self.lists(None))[:, 0]
        return replace(self, lists=lambda _: words)

    def keep(self, groups: Tensor) -> Output:
        words = self.lists(None)[groups]
        return replace(self, lists=lambda _: words)
