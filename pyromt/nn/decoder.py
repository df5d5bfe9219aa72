"""What a decoder offers once it has read its source, and the Transformer's version of it."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from pyromt.nn.attention import HIDDEN, as_bias, attend, split_heads
from pyromt.nn.feed import UNFED, Fed
from pyromt.nn.sharing import once
from pyromt.nn.transformer import Encoding, Network


def default_limit(source_length: Any) -> Any:
    """The most pieces that a translation may have before it is made to end."""
    return 3 * source_length + 16


class Cache(Protocol):
    """Decoding in progress: G groups of K hypotheses, those of a group sharing one source."""

    def step(self, words: Tensor, parents: Tensor) -> Tensor:
        """Extends hypothesis parents[g, k] by words[g, k], and gives the next states [G, K, D]."""
        ...

    def keep(self, groups: Tensor) -> None: ...


class Decoder(Protocol):
    @property
    def limits(self) -> Tensor:
        """The most pieces [B] that each output may have before it is made to end."""
        ...

    def states(self, ids: Tensor) -> Tensor:
        """Teacher-forced states [N, D], packed by the layout of `ids`."""
        ...

    def start(self, sources: Tensor) -> Cache:
        """One group, holding one empty hypothesis, for each index in `sources`."""
        ...


@dataclass(frozen=True)
class TransformerDecoder:
    network: Network
    source: Encoding
    fed: Fed = UNFED

    @property
    def limits(self) -> Tensor:
        return default_limit(self.source.layout.mask.sum(1))

    def states(self, ids: Tensor) -> Tensor:
        return once(self.network.decode, self.source, ids, self.fed.inputs)

    def start(self, sources: Tensor) -> TransformerCache:
        return TransformerCache(self, sources)


class TransformerCache:
    """Keys and values are kept a group, not a hypothesis, so reordering a beam copies none.

    Each hypothesis sees its own ancestors among them through a mask.
    """

    def __init__(self, decoder: TransformerDecoder, sources: Tensor) -> None:
        network, source, self.inputs = decoder.network, decoder.source, decoder.fed.inputs
        self.network, self.length, self.slots = network, 0, slice(0, 0)
        self.memories = network.memories(source)
        self.past = [tuple(part[:, :, :0] for part in memory) for memory in self.memories]
        self.source_bias = as_bias(source.layout.mask[:, None, None], source.rows.dtype)
        self.ancestry = self.source_bias[:, 0, :, :0]  # [G, K, room for keys]
        self.keep(sources)

    def step(self, words: Tensor, parents: Tensor) -> Tensor:
        groups, width = words.shape
        self.slots = slice(self.slots.stop, self.slots.stop + width)
        if self.slots.stop > self.ancestry.shape[2]:
            self._grow(max(4 * width, self.slots.start // 4))
        self.ancestry = self.ancestry[torch.arange(groups, device=words.device)[:, None], parents]
        self.ancestry[..., self.slots].diagonal(0, 1, 2).zero_()
        x = self._embed(words)
        for index, layer in enumerate(self.network.decoder):
            parts = (self._attend_to_past, self._attend_across, self._aside)
            x = layer(x, *(partial(part, index) for part in parts))
        self.length += 1
        return self.network.decoder_norm(x)

    def keep(self, groups: Tensor) -> None:
        def chosen(parts: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            return tuple(part.contiguous().index_select(0, groups) for part in parts)

        for layers in (self.memories, self.past):
            for index, parts in enumerate(layers):
                layers[index] = chosen(parts)
        self.source_bias, self.ancestry = chosen((self.source_bias, self.ancestry))
        self.inputs = None if self.inputs is None else self.inputs[groups]

    def _embed(self, words: Tensor) -> Tensor:
        x = self.network.embedding(words, words.new_full((), self.length), self.length)
        return x if self.inputs is None else x + self.inputs[:, None].to(x.dtype)

    def _aside(self, layer: int, x: Tensor) -> Tensor:
        return x

    def _grow(self, slots: int) -> None:
        """Several steps' room at once: each new size costs a copy, a kernel and a heap block."""
        slots += -(self.ancestry.shape[2] + slots) % 16
        self.ancestry = F.pad(self.ancestry, (0, slots), value=HIDDEN)
        for index, past in enumerate(self.past):
            self.past[index] = tuple(F.pad(part, (0, 0, 0, slots)) for part in past)

    def _attend_to_past(self, layer: int, projected: Tensor) -> Tensor:
        keys, values = self.past[layer]
        queries, keys[:, :, self.slots], values[:, :, self.slots] = split_heads(
            projected, 3, self.network.shape.heads
        )
        return attend(queries, keys, values, self.ancestry[:, None])

    def _attend_across(self, layer: int, projected: Tensor) -> Tensor:
        (queries,) = split_heads(projected, 1, self.network.shape.heads)
        keys, values = self.memories[layer]
        return attend(queries, keys, values, self.source_bias)
