"""How alike two words look, across accents and scripts."""

import numpy as np
from anyascii import anyascii
from numpy.typing import NDArray
from rapidfuzz.distance import LCSseq
from rapidfuzz.process import cpdist

# Letters that languages use for one another in the same borrowed word.
_ALIKE = str.maketrans("cqyzw", "kkisv")
_MOST_LETTERS, _ENOUGH_LETTERS = 64, 4


def plain(words: list[str]) -> NDArray[np.object_]:
    latin = (anyascii(word[:_MOST_LETTERS]).lower() or word for word in words)
    return np.array([word.replace("ph", "f").translate(_ALIKE) for word in latin], object)


def similarity(one: NDArray[np.object_], other: NDArray[np.object_]) -> NDArray[np.float32]:
    """For `plain` words in turn: 1 if equal, falling to 0 where half their letters differ."""
    shared = cpdist(one, other, scorer=LCSseq.similarity, dtype=np.float32)
    letters = sum(np.fromiter(map(len, side), np.float32, len(side)) for side in (one, other))
    overlap = (4 * shared / letters - 1).clip(min=0)
    return np.where(overlap == 1, 1, overlap * (shared / _ENOUGH_LETTERS).clip(max=1) ** 2)
