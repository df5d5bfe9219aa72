"""Which pairs of words an aligner keeps a parameter for."""

import numba
import numpy as np
from numpy.typing import NDArray

from pyromt.data.encoded import Indices

Ints = NDArray[np.int32]
Text = tuple[Ints, Indices, Indices]
"""Classes of all the tokens; and each sentence's start and length, without its EOS."""

_ENOUGH_OCCURRENCES = 500


@numba.njit(cache=True, nogil=True)
def likeliest_partners(own: Text, other: Text, classes: int, quotas: Indices) -> Ints:
    """For each class in `own`, its quota of those in `other` that go with it best, as rows of two.

    Pairs count for more near the diagonal. One class is counted at a time, so that all the pairs
    are never held together.
    """
    (_, _, own_lengths), (tokens, starts, lengths) = own, other
    sentences, positions, ends = _occurrences(own, classes)
    discount = np.bincount(tokens, minlength=classes).astype(np.float32) ** np.float32(-0.5)
    together, met = np.zeros(classes, np.float32), np.empty(classes + 1, np.int32)
    found, total = np.empty((classes, 2), np.int32), 0
    for class_ in range(classes):
        count, first, last = 0, ends[class_], ends[class_ + 1]
        for at in range(first, last, 1 + (last - first) // _ENOUGH_OCCURRENCES):
            s = sentences[at]
            place, step = (positions[at] + 0.5) / own_lengths[s], 1 / lengths[s]
            for j, partner in enumerate(tokens[starts[s] : starts[s] + lengths[s]]):
                met[count] = partner
                count += together[partner] == 0
                together[partner] += (1.5 - abs(place - (j + 0.5) * step)) ** 2
        best, most = met[:count], quotas[class_]
        if count > most:
            best = best[np.argpartition(-together[best] * discount[best], most)[:most]]
        if total + len(best) > len(found):
            found = np.concatenate((found, found))
        for partner in best:
            found[total, 0], found[total, 1] = class_, partner
            total += 1
        for partner in met[:count]:
            together[partner] = 0
    return found[:total]


@numba.njit(cache=True, nogil=True)
def _occurrences(text: Text, classes: int) -> tuple[Ints, Ints, Indices]:
    """The sentence and position of each token, sorted by class, and the bounds of each class."""
    tokens, starts, lengths = text
    ends = np.zeros(classes + 2, np.int64)
    for s in range(len(starts)):
        for token in tokens[starts[s] : starts[s] + lengths[s]]:
            ends[token + 2] += 1
    ends = ends.cumsum()
    sentences, positions = np.empty(ends[-1], np.int32), np.empty(ends[-1], np.int32)
    for s in range(len(starts)):
        for position, token in enumerate(tokens[starts[s] : starts[s] + lengths[s]]):
            sentences[ends[token + 1]], positions[ends[token + 1]] = s, position
            ends[token + 1] += 1
    return sentences, positions, ends
