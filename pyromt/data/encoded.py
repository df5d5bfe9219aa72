"""Many sentences as one flat array of ids, and groups of them under a token budget."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pyromt.data.symbols import EOS, PAD

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Encoded:
    """Many sentences' ids in one flat array. A word may have a row of them."""

    ids: NDArray[np.int32]
    starts: Indices
    lengths: Indices

    @classmethod
    def of(cls, sentences: Iterable[Sequence[int]]) -> Encoded:
        ids, lengths = array("i"), array("q")
        for sentence in sentences:
            ids.extend(sentence)
            lengths.append(len(sentence))
        return cls.end_to_end(np.asarray(ids, np.int32), np.asarray(lengths, np.int64))

    @classmethod
    def end_to_end(cls, ids: np.ndarray, lengths: Indices) -> Encoded:
        return cls(ids, lengths.cumsum() - lengths, lengths)

    @classmethod
    def ending_in_eos(cls, ids: NDArray[np.int32]) -> Encoded:
        return cls.end_to_end(ids, np.diff(np.flatnonzero(ids == EOS) + 1, prepend=0))

    def __getitem__(self, row: int) -> NDArray[np.int32]:
        return self.ids[self.starts[row] : self.starts[row] + self.lengths[row]]

    def select(self, rows: Indices | slice) -> Encoded:
        return Encoded(self.ids, self.starts[rows], self.lengths[rows])

    def joined(self) -> NDArray[np.int32]:
        """The selected sentences' ids, end to end."""
        return self.ids[ranges(self.starts, self.lengths)]

    def replaced(self, rows: Indices, others: Encoded) -> Encoded:
        """A copy, with other sentences in those rows."""
        ids = np.concatenate([self.joined(), others.joined()])
        order = np.arange(len(self.lengths))
        order[rows] = len(order) + np.arange(len(rows))
        return self.end_to_end(ids, np.concatenate([self.lengths, others.lengths])).select(order)

    def padded(self, rows: Indices) -> Tensor:
        positions = np.arange(self.lengths[rows].max())
        ids = self.ids.take(self.starts[rows, None] + positions, axis=0, mode="clip")
        ids[positions >= self.lengths[rows, None]] = PAD
        return torch.from_numpy(ids).long()


def group_by_length(lengths: Indices, tokens: int, rows: Indices | None = None) -> list[Indices]:
    """Splits rows into groups of similar length that hold at most `tokens` once padded.

    Rows of equal length keep their order. A sentence over the budget gets a group to itself.
    """
    if rows is None:
        rows = np.arange(len(lengths))
    rows = rows[np.argsort(-lengths[rows], kind="stable")]
    groups, start = [], 0
    while start < len(rows):
        size = max(1, tokens // int(lengths[rows[start]]))
        groups.append(rows[start : start + size])
        start += size
    return groups


def ranges(starts: Indices, lengths: Indices) -> Indices:
    """The numbers from each start, end to end."""
    offsets = np.repeat(starts - (lengths.cumsum() - lengths), lengths)
    return offsets + np.arange(len(offsets))
