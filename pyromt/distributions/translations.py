"""t(word | given word) as an even mixture over a lexicon's views.

In each view, the given word's class picks one of its listed partners, or "any" class by its
frequency. The word is then picked from that class by frequency. NULL has every class as a partner.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyromt.data.lexicon import VIEWS, Lexicon
from pyromt.data.symbols import EOS, UNK
from pyromt.distributions.chain import Floats, Ints, kernel

_VIEWS = len(VIEWS)
_EACH_VIEW = np.float32(1 / _VIEWS)


class Side(NamedTuple):
    """One side of a batch, without EOS."""

    ids: NDArray[np.int64]  # [B, T]
    classes: Ints  # [B, T, views]
    lengths: Ints
    order: NDArray[np.int64]
    """The real cells of the flattened grid, sorted by id."""

    @classmethod
    def of(cls, ids: NDArray[np.int64], word_classes: Ints) -> Side:
        real = ids > EOS
        lengths = (real | (ids == UNK)).sum(1, dtype=np.int32)
        ids = np.ascontiguousarray(ids[:, : max(1, lengths.max())])
        cells = np.flatnonzero(np.arange(ids.shape[1]) < lengths[:, None])
        order = np.sort(ids.ravel()[cells] << 32 | cells) & 0xFFFFFFFF
        return cls(ids, word_classes.take(ids, axis=0), lengths, order)


class Entries(NamedTuple):
    """One direction's probabilities: listed pairs, then each class's "any", then NULL's."""

    partners: Ints
    """The given class of each listed pair. Pairs are sorted by the class that they make."""
    bounds: NDArray[np.int64]
    frequencies: Floats
    """Of each class, within its view."""


class TranslationTable:
    def __init__(self, lexicon: Lexicon, reverse: bool = False) -> None:
        self.lexicon = lexicon
        given, made = lexicon.pairs[::-1] if reverse else lexicon.pairs
        self._order = np.sort(made.astype(np.int64) << 32 | np.arange(len(made))).astype(np.int32)
        counts = lexicon.counts[1 - reverse] + 1e-3
        counts[: EOS + 1], counts[UNK] = 1e-20, 1
        self.frequencies = counts / counts.sum()
        self.log_frequencies = np.log(self.frequencies)
        self.entries = Entries(
            given[self._order],
            np.append(0, np.bincount(made, minlength=lexicon.classes).cumsum()),
            np.bincount(lexicon.word_classes.ravel(), self.frequencies.repeat(_VIEWS)).astype("f"),
        )

    @cached_property
    def rows(self) -> Ints:
        """The distribution that each entry belongs to: a class's, or NULL's in some view."""
        classes = np.arange(self.lexicon.classes, dtype=np.int32)
        views = self.lexicon.word_classes[0].searchsorted(classes, "right").astype(np.int32) - 1
        return np.concatenate([self.entries.partners, classes, len(classes) + views])

    def laid_out(self, pairs: Floats, any_: float) -> Floats:
        """Entries from a number for each of the lexicon's pairs. NULL's are the frequencies."""
        null = self.entries.frequencies
        return np.concatenate([pairs[self._order], np.full_like(null, any_), null], dtype="f")

    def ratios(self, values: Floats, given: Side, made: Side) -> Floats:
        """t(word | given word) over the word's frequency, as [B, N, 1 + M] with NULL first."""
        return _ratios(values, self.entries, given, made)

    def count(
        self, counts: Floats, weights: Floats, values: Floats, given: Side, made: Side
    ) -> None:
        """Shares links among the entries that can make them. `weights` are links over ratios."""
        _count(counts, weights, values, self.entries, given, made)


@kernel
def _ratios(values: Floats, entries: Entries, given: Side, made: Side) -> Floats:
    """Takes the batch a word at a time, spreading its listed pairs out so that no lookup waits."""
    partners, bounds, frequencies = entries
    any_, null = values[len(partners) :], values[-len(frequencies) :]
    (sentences, width), classes = made.ids.shape, given.classes
    ratios = np.zeros((sentences, width, 1 + classes.shape[1]), np.float32)
    unlisted = np.zeros(given.ids.shape, np.float32)
    for b in range(sentences):
        for i in range(given.lengths[b]):
            for view in range(_VIEWS):
                unlisted[b, i] += _EACH_VIEW * any_[classes[b, i, view]]
    listed, start = np.zeros(len(frequencies), np.float32), 0
    while start < len(made.order):
        own, end = _next_word(made, start)
        from_null = np.float32(0)
        for class_ in own:
            scale = _EACH_VIEW / frequencies[class_]
            from_null += scale * null[class_]
            for entry in range(np.uint64(bounds[class_]), np.uint64(bounds[class_ + 1])):
                listed[np.uint32(partners[entry])] = scale * values[entry]
        for cell in made.order[start:end]:
            b, j = np.uint64(cell // width), np.uint64(cell % width)
            ratios[b, j, 0] = from_null
            for i in range(given.lengths[b]):
                ratio = unlisted[b, i]
                for view in range(_VIEWS):
                    ratio += listed[np.uint32(classes[b, i, view])]
                ratios[b, j, 1 + i] = ratio
        for class_ in own:
            for partner in partners[bounds[class_] : bounds[class_ + 1]]:
                listed[np.uint32(partner)] = 0
        start = end
    return ratios


@kernel
def _count(
    counts: Floats, weights: Floats, values: Floats, entries: Entries, given: Side, made: Side
) -> None:
    """The transpose of `_ratios`: adds each entry times the weighted derivative by it."""
    partners, bounds, frequencies = entries
    any_, null = len(partners), len(values) - len(frequencies)
    width, classes = made.ids.shape[1], given.classes
    listed, start = np.zeros(len(frequencies), np.float32), 0
    while start < len(made.order):
        own, end = _next_word(made, start)
        for class_ in own:
            for partner in partners[bounds[class_] : bounds[class_ + 1]]:
                listed[np.uint32(partner)] = 0
        from_null = np.float32(0)
        for cell in made.order[start:end]:
            b, j = np.uint64(cell // width), np.uint64(cell % width)
            from_null += weights[b, j, 0]
            for i in range(given.lengths[b]):
                weight = weights[b, j, 1 + i]
                for view in range(_VIEWS):
                    listed[np.uint32(classes[b, i, view])] += weight
        for class_ in own:
            scale = _EACH_VIEW / frequencies[class_]
            counts[null + class_] += scale * from_null * values[null + class_]
            for entry in range(np.uint64(bounds[class_]), np.uint64(bounds[class_ + 1])):
                counts[entry] += scale * listed[np.uint32(partners[entry])] * values[entry]
        start = end
    for b in range(len(weights)):
        unlisted = np.zeros(given.lengths[b], np.float32)
        for j in range(made.lengths[b]):
            for i in range(len(unlisted)):
                unlisted[i] += weights[b, j, 1 + i]
        for i in range(len(unlisted)):
            for entry in classes[b, i]:
                counts[any_ + entry] += _EACH_VIEW * unlisted[i] * values[any_ + entry]


@kernel
def _next_word(side: Side, start: int) -> tuple[Ints, int]:
    """The classes of the word at `start` in the side's order, and where its cells end."""
    ids, end = side.ids.ravel(), start + 1
    while end < len(side.order) and ids[side.order[end]] == ids[side.order[start]]:
        end += 1
    return side.classes.reshape(-1, _VIEWS)[side.order[start]], end
