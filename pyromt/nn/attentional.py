"""A BiLSTM encoder and an LSTM decoder with additive attention (Bahdanau et al. 2015)."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pyromt.nn.attention import as_bias
from pyromt.nn.decoder import default_limit
from pyromt.nn.feed import UNFED, Fed
from pyromt.nn.layers import Dropout, Embedding, LayerNorm, Linear, previous_words
from pyromt.nn.layout import Layout
from pyromt.nn.recurrent import BiLSTM
from pyromt.nn.sharing import once
from pyromt.nn.transformer import Encoding

# Each layer's output and cell, as [G, K, D].
State = list[tuple[Tensor, Tensor]]


class Memory(NamedTuple):
    keys: Tensor  # [G, 1, T, D], doubled
    values: Tensor  # [G, T, D]
    bias: Tensor  # [G, 1, T]


class AttentionalRNN(nn.Module):
    def __init__(
        self, vocabulary: int, layers: int, width: int, dropout: float = 0, word_dropout: float = 0
    ) -> None:
        super().__init__()
        self.word_dropout = word_dropout
        self.embedding, self.dropout = Embedding(vocabulary, width), Dropout(dropout)
        self.encoder = nn.ModuleList(BiLSTM(width, width // 2) for _ in range(layers))
        self.keys, self.query = nn.Linear(width, width), Linear(width, width)
        self.scores = nn.Parameter(torch.randn(width) / width**0.5)
        # The first layer's gates take the word's part from here, for all steps at once.
        self.word_gates = nn.Linear(width, 4 * width)
        self.gates = nn.ModuleList(nn.Linear(2 * width, 4 * width, n > 0) for n in range(layers))
        self.project, self.norm = Linear(2 * width, width), LayerNorm(width)

    def encode(self, ids: Tensor, fed: Fed = UNFED) -> Encoding:
        return once(self._encode, ids, fed.state, fed.inputs)

    def decode(
        self, source: Encoding, ids: Tensor, first: Tensor | None, inputs: Tensor | None
    ) -> Tensor:
        """The packed states from which each of `ids` is predicted, given the words before it."""
        layout, (memory, state) = Layout.of(ids), self.begin(source, first)
        words = self.embed(previous_words(ids, self.word_dropout * self.training), inputs)
        outputs = []
        for gates in layout.unpack(self.word_gates(layout.pack(words))).split(1, dim=1):
            output, state = self.step(gates, state, memory)
            outputs.append(output)
        return self.finish(layout.pack(torch.cat(outputs, dim=1)))

    def embed(self, ids: Tensor, inputs: Tensor | None) -> Tensor:
        words = self.dropout(self.embedding.words(ids))
        return words if inputs is None else words + inputs[:, None]

    def begin(self, source: Encoding, first: Tensor | None) -> tuple[Memory, State]:
        layout, rows = source.layout, source.rows
        keys, values = layout.unpack(2 * self.keys(rows)), layout.unpack(rows)
        start = torch.zeros_like(values[:, :1]) if first is None else first[:, None]
        memory = Memory(keys[:, None], values, as_bias(layout.mask[:, None], rows.dtype))
        return memory, [(start, start)] * len(self.gates)

    def step(self, word_gates: Tensor, state: State, memory: Memory) -> tuple[Tensor, State]:
        """The top state beside what it attended to, [G, K, 2 D], and the next state."""
        # tanh(a) = 2 sigmoid(2 a) - 1, which a CPU finds quicker. The softmax ignores the 1.
        query = self.query(state[-1][0])[:, :, None]
        hidden = torch.add(memory.keys, query, alpha=2).sigmoid_()
        x = context = (hidden @ (2 * self.scores) + memory.bias).softmax(-1) @ memory.values
        after = []
        for layer, (output, cell) in zip(self.gates, state, strict=True):
            gates = layer(torch.cat([x, output], dim=-1))
            gates = self._activate(gates if after else gates + word_gates)
            cell = torch.addcmul(gates[0] * cell, gates[1], gates[3])
            after.append((output := gates[2] * cell.tanh(), cell))
            x = self.dropout(output)
        return torch.cat([x, context], dim=-1), after

    def finish(self, outputs: Tensor) -> Tensor:
        return self.norm(self.project(outputs.to(self.embedding.dtype)))

    def _activate(self, gates: Tensor) -> tuple[Tensor, ...]:
        """The forget, input and output gates, and the new content."""
        *doors, content = gates.chunk(4, dim=-1)
        return *(door.sigmoid() for door in doors), content.tanh()

    def _encode(self, ids: Tensor, first: Tensor | None, inputs: Tensor | None) -> Encoding:
        layout, x = Layout.of(ids), self.embed(ids, inputs)
        for layer in self.encoder:
            x = self.dropout(layer(x, layout.mask, first))
        return Encoding(layout.pack(x), layout)


@dataclass(frozen=True)
class AttentionalDecoder:
    network: AttentionalRNN
    source: Encoding
    fed: Fed = UNFED

    @property
    def limits(self) -> Tensor:
        return default_limit(self.source.layout.mask.sum(1))

    def states(self, ids: Tensor) -> Tensor:
        return once(self.network.decode, self.source, ids, self.fed.state, self.fed.inputs)

    def start(self, sources: Tensor) -> AttentionalCache:
        return AttentionalCache(self, sources)


class AttentionalCache:
    def __init__(self, decoder: AttentionalDecoder, sources: Tensor) -> None:
        self.network, self.inputs = decoder.network, decoder.fed.inputs
        self.memory, self.state = self.network.begin(decoder.source, decoder.fed.state)
        self.keep(sources)

    def step(self, words: Tensor, parents: Tensor) -> Tensor:
        self._select(torch.arange(len(words), device=words.device)[:, None], parents)
        gates = self.network.word_gates(self.network.embed(words, self.inputs))
        outputs, self.state = self.network.step(gates, self.state, self.memory)
        return self.network.finish(outputs)

    def keep(self, groups: Tensor) -> None:
        self._select(groups)
        self.memory = Memory(*(part[groups] for part in self.memory))
        self.inputs = None if self.inputs is None else self.inputs[groups]

    def _select(self, *index: Tensor) -> None:
        self.state = [(output[index], cell[index]) for output, cell in self.state]
