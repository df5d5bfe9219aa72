"""An LSTM language model, as a decoder that has no source."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from pyromt.nn.feed import UNFED, Fed
from pyromt.nn.layers import Dropout, Embedding, LayerNorm, Linear, previous_words
from pyromt.nn.layout import Layout
from pyromt.nn.recurrent import lstm_state
from pyromt.nn.sharing import once

State = list[tuple[Tensor, Tensor] | None]


class LanguageNetwork(nn.Module):
    def __init__(
        self, embedding: Embedding, layers: int, dropout: float = 0, word_dropout: float = 0
    ) -> None:
        super().__init__()
        width = embedding.table.shape[1]
        self.embedding, self.word_dropout = embedding, word_dropout
        self.layers = nn.ModuleList(nn.LSTM(width, width, batch_first=True) for _ in range(layers))
        self.dropout = Dropout(dropout)
        self.project, self.norm = Linear(width, width), LayerNorm(width)

    def decode(self, ids: Tensor, first: Tensor | None, inputs: Tensor | None) -> Tensor:
        """The packed states from which each of `ids` is predicted, given the words before it."""
        previous = previous_words(ids, self.word_dropout * self.training)
        states, _ = self.run(previous, self.first_state(first), inputs)
        return self.finish(Layout.of(ids).pack(states))

    def first_state(self, first: Tensor | None) -> State:
        return [None if first is None else lstm_state(first)] * len(self.layers)

    def run(self, words: Tensor, state: State, inputs: Tensor | None) -> tuple[Tensor, State]:
        x, after = self.dropout.across_time(self.embedding.words(words)), []
        if inputs is not None:
            x = x + inputs[:, None]
        for layer, before in zip(self.layers, state, strict=True):
            x, last = layer(x, before)
            x = self.dropout.across_time(x)
            after.append(last)
        return x, after

    def finish(self, states: Tensor) -> Tensor:
        return self.norm(self.project(states.to(self.embedding.dtype)))


@dataclass(frozen=True)
class LanguageDecoder:
    network: LanguageNetwork
    limits: Tensor
    fed: Fed = UNFED

    def states(self, ids: Tensor) -> Tensor:
        return once(self.network.decode, ids, self.fed.state, self.fed.inputs)

    def start(self, sources: Tensor) -> LanguageCache:
        return LanguageCache(self, sources)


class LanguageCache:
    def __init__(self, decoder: LanguageDecoder, sources: Tensor) -> None:
        self.network, self.width, self.inputs = decoder.network, 1, decoder.fed.inputs
        self.state = self.network.first_state(decoder.fed.state)
        self.keep(sources)

    def step(self, words: Tensor, parents: Tensor) -> Tensor:
        self._select(torch.arange(len(words), device=words.device), parents)
        self.width = words.shape[1]
        inputs = None if self.inputs is None else self.inputs.repeat_interleave(self.width, 0)
        states, self.state = self.network.run(words.reshape(-1, 1), self.state, inputs)
        return self.network.finish(states).view(*words.shape, -1)

    def keep(self, groups: Tensor) -> None:
        self._select(groups, torch.arange(self.width, device=groups.device))
        self.inputs = None if self.inputs is None else self.inputs[groups]

    def _select(self, groups: Tensor, hypotheses: Tensor) -> None:
        rows = (groups[:, None] * self.width + hypotheses).flatten()
        self.state = [layer and (layer[0][:, rows], layer[1][:, rows]) for layer in self.state]
