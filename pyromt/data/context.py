"""The one notion of context: a batch's sentences lie in passages, which are runs of neighbours."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from torch import Tensor

from pyromt.data.encoded import Encoded, Indices
from pyromt.data.symbols import EOS, PAD

Bag = tuple[np.ndarray, np.ndarray]
"""Distinct pieces, and how often each occurs."""


@dataclass(frozen=True, eq=False)
class Part:
    """A whole document or section, for what is pooled over it."""

    source: Encoded
    target: Encoded

    def __len__(self) -> int:
        return len(self.source.lengths)

    @cached_property
    def source_bag(self) -> Bag:
        return np.unique(self.source.joined(), return_counts=True)

    @cached_property
    def target_bag(self) -> Bag:
        return np.unique(self.target.joined(), return_counts=True)


@dataclass(frozen=True)
class Context:
    """Passages end to end, with a row for each sentence. It stays on the CPU."""

    source: Encoded
    target: Encoded
    """EOS alone where it is not known."""
    places: Indices
    """Each row's place in its passage, from 0."""
    own: Indices
    """The row of each of the batch's sentences. Other rows are only read."""
    documents: list[Part]
    sections: list[Part]
    """Each has an entry for each row."""

    @classmethod
    def none(cls, source: Tensor, target: Tensor | None) -> Context:
        """Each sentence is a document."""
        sources = unpadded(source)
        targets = blank(len(source)) if target is None else unpadded(target)
        rows = np.arange(len(source))
        parts = [Part(sources.select(row), targets.select(row)) for row in rows[:, None]]
        return cls(sources, targets, 0 * rows, rows, parts, parts)

    @property
    def passages(self) -> Indices:
        """Each row's passage."""
        return (self.places == 0).cumsum() - 1

    @property
    def later(self) -> Indices:
        """How many sentences follow each row in its passage."""
        return np.bincount(self.passages)[self.passages] - self.places - 1

    def alone(self) -> Context:
        """The batch's own sentences with no neighbours, but in the same documents and sections."""
        own, rows = self.own, np.arange(len(self.own))
        documents, sections = ([each[n] for n in own] for each in (self.documents, self.sections))
        sides = self.source.select(own), self.target.select(own)
        return Context(*sides, 0 * rows, rows, documents, sections)

    def filled(self, source: Tensor, target: Tensor | None) -> Context:
        """With the batch's own sentences as given."""
        targets = blank(len(source)) if target is None else unpadded(target)
        return replace(
            self,
            source=self.source.replaced(self.own, unpadded(source)),
            target=self.target.replaced(self.own, targets),
        )


def unpadded(ids: Tensor) -> Encoded:
    real = (grid := ids.cpu().numpy()) != PAD
    return Encoded.end_to_end(grid[real], real.sum(1))


def blank(sentences: int) -> Encoded:
    return Encoded.end_to_end(np.full(sentences, EOS), np.ones(sentences, np.int64))
