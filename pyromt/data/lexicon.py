"""A vocabulary of whole words, for aligners that count."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import count, product, repeat

import numpy as np
import safetensors.numpy
import torch

from pyromt.data.cooccurrence import Ints, likeliest_partners
from pyromt.data.encoded import Encoded
from pyromt.data.pairs import words_of
from pyromt.data.spelling import plain, similarity
from pyromt.data.symbols import EOS, UNK
from pyromt.hardware import side_by_side

# A word is seen whole, and as its first few letters, which it shares with its inflections.
VIEWS = (None, 5, 4, 3)
_CONTROL = [" pad", " unknown", " start", "\n"]  # no word has a space or a line end
# A class lists 6 n^0.4 partners if it occurs n times, and more in a small lexicon.
_PARTNERS, _GROWTH, _PAIRS_TO_SPARE = 6, 0.4, 500_000
_LINES_AT_ONCE = 2000


class Lexicon:
    """Both languages' words in lower case, and the pairs of them that may be translations.

    A class is what one view makes of a word. Classes are numbered through all the views, and a
    whole word's class is its id. UNK's classes stand for any that training did not see.
    """

    def __init__(self, words: list[str], counts: np.ndarray, pairs: Ints) -> None:
        self.words = words
        self.counts = counts
        """[2, words], in the sources and in the targets."""
        self.tokens = int(counts[1].sum())
        self.pairs = pairs
        """[2, pairs] of a source and a target class, sorted."""
        self._views: list[dict[str, int]] = []
        self.classes = 0
        for letters in VIEWS:
            names = dict.fromkeys(word[:letters] for word in words)
            self._views.append(dict(zip(names, count(self.classes), strict=False)))
            self.classes += len(names)
        self.word_classes = self.classes_of(words)

    @classmethod
    def learn(cls, sides: Sequence[Sequence[str]], longest: int) -> tuple[Lexicon, list[Encoded]]:
        """Also returns the encoded sides. It learns nothing from a pair over `longest` ids."""
        ids = defaultdict(count(len(_CONTROL)).__next__, zip(_CONTROL, count(), strict=False))
        encoded = [_encoded(map(ids.__getitem__, part) for part in _tokens(side)) for side in sides]
        rows = np.flatnonzero(np.maximum(*(side.lengths for side in encoded)) <= longest)
        kept = [side.select(rows) for side in encoded]
        counts = np.array([np.bincount(side.joined(), minlength=len(ids)) for side in kept])
        lexicon = cls(list(ids), counts, np.empty((2, 0), np.int32))
        lexicon.pairs = lexicon._likely_pairs(kept)
        return lexicon, encoded

    @classmethod
    def load(cls, serialised: bytes) -> Lexicon:
        arrays = safetensors.numpy.load(serialised)
        words = arrays["words"].tobytes().decode().split("\t")
        lexicon = cls(words, arrays["counts"].reshape(2, len(words)), arrays["pairs"])
        # The kernels do not check their indices.
        if not (lexicon.pairs.min() >= 0 and lexicon.pairs.max() < lexicon.classes):
            raise ValueError
        return lexicon

    @property
    def serialised(self) -> bytes:
        words = np.frombuffer("\t".join(self.words).encode(), np.uint8)
        return safetensors.numpy.save({"words": words, "counts": self.counts, "pairs": self.pairs})

    def __len__(self) -> int:
        return len(self.words)

    def encode_all(self, lines: Sequence[str]) -> Encoded:
        return _encoded(map(self.ids, _tokens(lines)))

    def ids(self, words: Iterable[str]) -> Iterator[int]:
        """Of words in lower case."""
        return map(self._views[0].get, words, repeat(UNK))

    def decode(self, ids: Iterable[int]) -> str:
        return " ".join(self.words[id_] for id_ in ids if id_ > EOS)

    def classes_of(self, words: Sequence[str]) -> Ints:
        """[words, views]."""
        classes = np.empty((len(words), len(VIEWS)), np.int32)
        for view, (letters, known) in enumerate(zip(VIEWS, self._views, strict=True)):
            unknown = known[_CONTROL[UNK][:letters]]
            classes[:, view] = [known.get(word[:letters], unknown) for word in words]
        return classes

    @cached_property
    def spellings(self) -> np.ndarray:
        return plain(self.words)

    @cached_property
    def similarities(self) -> np.ndarray:
        """Of each pair's spellings; 0 for pairs of prefixes."""
        whole = self.pairs[0].searchsorted(len(self))
        found = similarity(*self.spellings[self.pairs[:, :whole]])
        return np.pad(found, (0, self.pairs.shape[1] - whole))

    def _likely_pairs(self, sides: list[Encoded]) -> Ints:
        """Those in which one class ranks the other highly."""

        def keys(job: tuple[int, int]) -> np.ndarray:
            view, own = job
            classes = self.word_classes[:, view].copy()
            texts = [(classes[side.ids], side.starts, side.lengths - 1) for side in sides]
            occurrences = np.bincount(classes, self.counts[own], self.classes)
            quotas = (_PARTNERS * occurrences**_GROWTH).clip(min=_PAIRS_TO_SPARE // len(self))
            found = likeliest_partners(texts[own], texts[1 - own], self.classes, quotas.astype(int))
            return found[:, own].astype(np.int64) << 32 | found[:, 1 - own]

        jobs = list(product(range(len(VIEWS)), (0, 1)))
        listed = np.sort(np.concatenate(side_by_side(keys, jobs, torch.device("cpu"))))
        listed = listed[np.diff(listed, prepend=-1) > 0]
        return np.array([listed >> 32, listed & 0xFFFFFFFF], np.int32)


def _tokens(lines: Sequence[str]) -> Iterator[list[str]]:
    """The words of many lines at a time, with EOS's after each line."""
    for start in range(0, len(lines), _LINES_AT_ONCE):
        part = (line.replace("\n", "\r") for line in lines[start : start + _LINES_AT_ONCE])
        yield words_of(" \n ".join(part).lower() + " \n")


def _encoded(parts: Iterable[Iterable[int]]) -> Encoded:
    return Encoded.ending_in_eos(np.concatenate([np.fromiter(ids, np.int32) for ids in parts]))
