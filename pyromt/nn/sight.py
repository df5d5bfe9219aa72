"""Attention from packed rows to any runs of other packed rows.

Neighbouring sentences differ in length, so they are attended in a few groups of similar length.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pyromt.data.encoded import Encoded, Indices, ranges
from pyromt.nn.attention import as_bias, attend, split_heads
from pyromt.nn.layout import Layout, move

_GROUP_COST = 15_000  # one more group takes as long as this many cells of a score matrix


class Spans(NamedTuple):
    """For each sentence, some runs of packed rows. Both parts are [sentences, runs]."""

    starts: Indices
    lengths: Indices

    def then(self, other: Spans) -> Spans:
        return Spans(*(np.concatenate(pair, 1) for pair in zip(self, other, strict=True)))

    def table(self, sentences: Indices) -> Indices:
        """Their rows in order, as [sentences, most], with -1 after the last."""
        starts, lengths = self.starts[sentences], self.lengths[sentences]
        real = np.arange(max(1, lengths.sum(1).max())) < lengths.sum(1, keepdims=True)
        table = np.full(real.shape, -1)
        table[real] = ranges(starts.ravel(), lengths.ravel())
        return table


class Text:
    """One side of a context, as the network packs it."""

    def __init__(self, sentences: Encoded, device: torch.device) -> None:
        self.sentences, self.device, lengths = sentences, device, sentences.lengths[:, None]
        self.ids = move(sentences.padded(np.arange(len(lengths))), device)
        self.layout, self.spans = Layout.of(self.ids), Spans(lengths.cumsum(0) - lengths, lengths)
        self.rows = len(self.layout.cell_of_row)

    def earlier(self, places: Indices, distance: int = 1) -> Spans:
        """The sentence that is so far before each, if its passage has one."""
        starts, lengths = (np.roll(part, distance, 0) for part in self.spans)
        return Spans(starts, lengths * (places >= distance)[:, None])

    def by_row(self, values: np.ndarray) -> Tensor:
        """From a value for each sentence to one for each packed row."""
        return sent(values, self.device)[self.layout.sentences]


class Memory(NamedTuple):
    """What some sentences see, padded: [B, heads, M, D / heads] twice, and [B, 1, 1, M]."""

    keys: Tensor
    values: Tensor
    bias: Tensor

    def __call__(self, queries: Tensor) -> Tensor:
        [heads] = split_heads(queries, 1, self.keys.shape[1])
        return attend(heads, *self)


@dataclass
class Sight:
    """Each sentence's `queries` attend to what it has `seen`. One that sees nothing gets zeros.

    If it is `causal`, the last run that a sentence sees is itself, up to each query.
    """

    queries: Spans
    seen: Spans
    heads: int
    device: torch.device
    causal: bool = False

    def __call__(self, queries: Tensor, pool: Tensor) -> Tensor:
        """`queries` are [N, D], and `pool` holds the keys beside the values, as [P, 2 D]."""
        shapes, from_queries, from_pool, back = self._plan
        asking = queries.index_select(0, from_queries).split([b * t for b, t, _ in shapes])
        answering = _rows(pool, from_pool).split([b * m for b, _, m in shapes])
        found = []
        for (b, t, m), ask, answer, bias in zip(
            shapes, asking, answering, self._biases(pool), strict=True
        ):
            keys, values = split_heads(answer.view(b, m, -1), 2, self.heads)
            found.append(Memory(keys, values, bias)(ask.view(b, t, -1)).flatten(0, 1))
        return torch.cat(found).index_select(0, F.pad(back, (0, len(queries) - len(back))))

    def memory(self, pool: Tensor, sentences: Indices, own: Indices | None = None) -> Memory:
        """For decoding. In a causal sight, each sentence sees its `own` first few rows."""
        seen = Spans(self.seen.starts[sentences], self.seen.lengths[sentences])
        if own is not None:
            seen.lengths[:, -1] = own
        table = sent(seen.table(np.arange(len(sentences))), self.device)
        rows = _rows(pool, table.flatten() + 1).unflatten(0, table.shape)
        keys, values = split_heads(rows, 2, self.heads)
        return Memory(keys, values, as_bias(table[:, None, None] >= 0, pool.dtype))

    @cached_property
    def _groups(self) -> list[Indices]:
        """Halves a group for as long as that saves more padding than it costs."""
        asks, sees = self.queries.lengths.sum(1), self.seen.lengths.sum(1)
        pending, groups = [np.lexsort((sees, asks))], []
        while pending:
            rows = pending.pop()
            sizes, most = np.arange(1, len(rows) + 1), np.maximum.accumulate
            shorter = sizes * asks[rows] * most(sees[rows])
            longer = (sizes * asks[rows[-1]] * most(sees[rows[::-1]]))[::-1]
            saved = shorter[-1] - shorter[:-1] - longer[1:]
            if self.device.type == "cpu" and saved.max(initial=0) > _GROUP_COST:
                pending += np.split(rows, [saved.argmax() + 1])
            else:
                groups.append(rows)
        return groups

    @cached_property
    def _tables(self) -> list[tuple[Indices, Indices]]:
        return [(self.queries.table(rows), self.seen.table(rows)) for rows in self._groups]

    @cached_property
    def _plan(self) -> tuple[list[tuple[int, int, int]], Tensor, Tensor, Tensor]:
        asks, sees = (np.concatenate(side, None) for side in zip(*self._tables, strict=True))
        back = np.zeros(asks.max() + 1, np.int64)
        back[asks[asks >= 0]] = np.flatnonzero(asks >= 0)
        shapes = [(*ask.shape, see.shape[1]) for ask, see in self._tables]
        return shapes, *(sent(each, self.device) for each in (asks.clip(min=0), sees + 1, back))  # type: ignore

    def _biases(self, like: Tensor) -> list[Tensor]:
        if "biases" not in vars(self):
            self.biases = []
            for ask, see in self._tables:
                visible = (see >= 0)[:, None, None]
                if self.causal:
                    before = (see >= 0).sum(1) - (ask >= 0).sum(1)
                    last = before[:, None, None, None] + np.arange(ask.shape[1])[:, None]
                    visible = visible & (np.arange(see.shape[1]) <= last)
                self.biases.append(as_bias(sent(visible, self.device), like.dtype))
        return self.biases


def sent(values: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(values)).to(device, non_blocking=True)


def _rows(pool: Tensor, numbers: Tensor) -> Tensor:
    """They count from 1, and 0 is a row of zeros."""
    return F.pad(pool, (0, 0, 1, 0)).index_select(0, numbers)
