"""The one Transformer: pre-norm, sinusoidal positions, one embedding table, no linear biases.

Position-wise layers run on packed rows, so padding costs nothing outside attention.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pyromt.nn.attention import as_bias, attend, split_heads
from pyromt.nn.feed import UNFED, Fed
from pyromt.nn.layers import Dropout, Embedding, LayerNorm, Linear, previous_words
from pyromt.nn.layout import Layout
from pyromt.nn.sharing import once
from pyromt.nn.softmax import at_least_float32

# Given projected rows, attends over whatever they may see, and returns rows.
Attention = Callable[[Tensor], Tensor]


def unchanged(x: Tensor) -> Tensor:
    return x


class Shape(NamedTuple):
    layers: int
    width: int
    feed_forward: int
    heads: int


@dataclass(frozen=True)
class Encoding:
    rows: Tensor  # [N, D]
    layout: Layout

    def mean(self) -> Tensor:
        """Over each sentence's real positions, as [B, D] in float32 or better."""
        real = self.layout.mask[..., None]
        return (at_least_float32(self.layout.unpack(self.rows)) * real).sum(1) / real.sum(1)


class Sublayer(nn.Module):
    """x + dropout(project_out(mix(project_in(norm(x)))))."""

    def __init__(self, width: int, inputs: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.norm = LayerNorm(width)
        self.project_in = Linear(width, inputs)
        self.project_out = Linear(outputs, width, gain=0.5)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, mix: Callable[[Tensor], Tensor]) -> Tensor:
        return self.dropout(self.project_out(mix(self.project_in(self.norm(x)))), residual=x)


class EncoderLayer(nn.Module):
    def __init__(self, shape: Shape, dropout: float) -> None:
        super().__init__()
        self.own = Sublayer(shape.width, 3 * shape.width, shape.width, dropout)
        self.feed_forward = Sublayer(shape.width, shape.feed_forward, shape.feed_forward, dropout)

    def forward(self, x: Tensor, own: Attention, aside: Attention = unchanged) -> Tensor:
        """`aside` is any further sublayer, such as one that reads a document."""
        return self.feed_forward(aside(self.own(x, own)), torch.relu_)


class DecoderLayer(nn.Module):
    def __init__(self, shape: Shape, dropout: float) -> None:
        super().__init__()
        self.own = Sublayer(shape.width, 3 * shape.width, shape.width, dropout)
        self.cross = Sublayer(shape.width, shape.width, shape.width, dropout)
        self.memory = Linear(shape.width, 2 * shape.width)
        self.feed_forward = Sublayer(shape.width, shape.feed_forward, shape.feed_forward, dropout)

    def forward(
        self, x: Tensor, own: Attention, cross: Attention, aside: Attention = unchanged
    ) -> Tensor:
        return self.feed_forward(self.cross(aside(self.own(x, own)), cross), torch.relu_)


class Network(nn.Module):
    def __init__(
        self, vocabulary: int, shape: Shape, dropout: float = 0, word_dropout: float = 0
    ) -> None:
        super().__init__()
        self.shape, self.word_dropout = shape, word_dropout
        self.embedding = Embedding(vocabulary, shape.width)
        self.dropout = Dropout(dropout)
        self.encoder = nn.ModuleList(EncoderLayer(shape, dropout) for _ in range(shape.layers))
        self.decoder = nn.ModuleList(DecoderLayer(shape, dropout) for _ in range(shape.layers))
        self.encoder_norm = LayerNorm(shape.width)
        self.decoder_norm = LayerNorm(shape.width)

    def encode(self, ids: Tensor, fed: Fed = UNFED) -> Encoding:
        """A model and its guide that encode the same ids in one step share the work."""
        return once(self._encode, ids, fed.inputs)

    def decode(self, source: Encoding, ids: Tensor, inputs: Tensor | None = None) -> Tensor:
        """The packed states from which each of `ids` is predicted, given the words before it."""
        layout = Layout.of(ids)
        x = self._embed(previous_words(ids, self.word_dropout * self.training), layout, inputs)
        earlier = layout.mask.new_ones(ids.shape[1], ids.shape[1]).tril()
        own = partial(self._attend_within, layout, as_bias(earlier, x.dtype))
        source_bias = as_bias(source.layout.mask[:, None, None], x.dtype)
        for layer, memory in zip(self.decoder, self.memories(source), strict=True):
            x = layer(x, own, partial(self._attend_across, layout, memory, source_bias))
        return self.decoder_norm(x)

    def memories(self, source: Encoding) -> list[tuple[Tensor, ...]]:
        """Each decoder layer's keys and values of the source."""
        projected = (layer.get_submodule("memory")(source.rows) for layer in self.decoder)
        return [split_heads(source.layout.unpack(rows), 2, self.shape.heads) for rows in projected]

    def _encode(self, ids: Tensor, inputs: Tensor | None) -> Encoding:
        layout = Layout.of(ids)
        x = self._embed(ids, layout, inputs)
        own = partial(self._attend_within, layout, as_bias(layout.mask[:, None, None], x.dtype))
        for layer in self.encoder:
            x = layer(x, own)
        return Encoding(self.encoder_norm(x), layout)

    def _embed(self, ids: Tensor, layout: Layout, inputs: Tensor | None) -> Tensor:
        x = self.dropout(self.embedding(layout.pack(ids), layout.positions, ids.shape[1]))
        return x if inputs is None else x + F.embedding(layout.sentences, inputs).to(x.dtype)

    def _attend_within(self, layout: Layout, bias: Tensor, rows: Tensor) -> Tensor:
        queries, keys, values = split_heads(layout.unpack(rows), 3, self.shape.heads)
        return layout.pack(attend(queries, keys, values, bias))

    def _attend_across(
        self, layout: Layout, memory: tuple[Tensor, ...], bias: Tensor, rows: Tensor
    ) -> Tensor:
        queries = layout.unpack(rows).unflatten(2, (self.shape.heads, -1)).transpose(1, 2)
        return layout.pack(attend(queries, memory[0], memory[1], bias))
