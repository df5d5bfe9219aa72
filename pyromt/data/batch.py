"""Sentences as padded ids, grouped under a token budget."""

import zlib
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pyromt.data.symbols import EOS, PAD
from pyromt.errors import UserError
from pyromt.nn.layout import Layout, move

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Batch:
    """Ids are [B, T]: a sentence, EOS, then padding. A model generates the target if it is None."""

    source: Tensor
    target: Tensor | None = None
    monolingual: dict[str, Tensor] = field(default_factory=dict)
    """Unpaired sentences, under "source" or "target"."""

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, rows: Tensor) -> "Batch":
        return Batch(self.source[rows], None if self.target is None else self.target[rows])

    @property
    def last_side(self) -> Tensor:
        """The target, or the source if there is no target."""
        return self.source if self.target is None else self.target

    @property
    def tokens(self) -> int:
        """The real tokens of the last side."""
        return Layout.of(self.last_side).tokens

    @property
    def pair(self) -> tuple[Tensor, Tensor]:
        """Source and target, for a guide or a score, which cannot do without the target."""
        if self.target is None:
            raise UserError(
                "A guide reads the target, and this batch has none. To draw translations given "
                "the guide's z, keep the target and wrap the model in poutine.uncondition."
            )
        return self.source, self.target

    def seeds(self) -> list[int]:
        """A number for each line that depends on its text alone."""
        sides = [self.source] if self.target is None else [self.source, self.target]
        return [zlib.crc32(row[row != PAD].tobytes()) for row in torch.cat(sides, 1).cpu().numpy()]

    def without_target(self) -> "Batch":
        return Batch(self.source)

    def to(self, device: torch.device | str) -> "Batch":
        return replace(
            self,
            source=move(self.source, device),
            target=None if self.target is None else move(self.target, device),
            monolingual={side: move(ids, device) for side, ids in self.monolingual.items()},
        )


@dataclass(frozen=True)
class Encoded:
    """Many sentences' ids in one flat array. A word may have a row of them."""

    ids: NDArray[np.int32]
    starts: Indices
    lengths: Indices

    @classmethod
    def of(cls, sentences: Iterable[Sequence[int]]) -> "Encoded":
        ids, lengths = array("i"), array("q")
        for sentence in sentences:
            ids.extend(sentence)
            lengths.append(len(sentence))
        counts = np.asarray(lengths, np.int64)
        return cls(np.asarray(ids, np.int32), counts.cumsum() - counts, counts)

    @classmethod
    def ending_in_eos(cls, ids: NDArray[np.int32]) -> "Encoded":
        ends = np.flatnonzero(ids == EOS) + 1
        lengths = np.diff(ends, prepend=0)
        return cls(ids, ends - lengths, lengths)

    def select(self, rows: Indices) -> "Encoded":
        return Encoded(self.ids, self.starts[rows], self.lengths[rows])

    def joined(self) -> NDArray[np.int32]:
        """The selected sentences' ids, end to end."""
        offsets = np.repeat(self.starts - (self.lengths.cumsum() - self.lengths), self.lengths)
        return self.ids[offsets + np.arange(len(offsets))]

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
