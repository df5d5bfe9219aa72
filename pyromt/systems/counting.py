"""Aligners that keep an HMM for each direction, over the words of a `Lexicon`."""

from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np

from pyromt.data.chunks import Sentences
from pyromt.data.corpus import Corpus
from pyromt.data.lexicon import Lexicon
from pyromt.data.pairs import MAX_WORDS
from pyromt.data.spelling import plain, similarity
from pyromt.data.symbols import EOS, PAD
from pyromt.decode.links import Posteriors
from pyromt.distributions.direction import CELLS_AT_ONCE, Direction
from pyromt.distributions.translations import Side
from pyromt.systems.aligner import Aligner


class CountingAligner(Aligner):
    vocabulary: Lexicon  # type: ignore
    spelling: float
    """How much a new word's likeness to another counts: up to a factor of exp(spelling)."""

    Vocabulary = Lexicon
    methods = ("threshold", "forward", "reverse", "intersection", "union", "grow-diag-final-and")
    batch_cells = CELLS_AT_ONCE // 4

    @classmethod
    def prepare(
        cls, corpus: Corpus, vocabulary: Any = None, max_length: int = MAX_WORDS + 1
    ) -> Corpus:
        known = isinstance(vocabulary, Lexicon)
        return corpus.encode(vocabulary if known else Lexicon, min(max_length, MAX_WORDS + 1))

    def directions(self) -> list[Direction]:
        """Target given source, then source given target."""
        raise NotImplementedError

    def linker(self) -> Callable[[Sentences, Sentences], Posteriors]:
        """A link's probability is the mean of the two directions' posteriors."""
        both = self.directions()

        def posteriors(sources: Sentences, targets: Sentences) -> Posteriors:
            (x, y), new_words = self._sides(sources, targets)
            forward, reverse = both[0].ratios(x, y), both[1].ratios(y, x)
            self._favour_like_spellings(forward, reverse, x, y, new_words)
            both[0].infer(forward, x, y)
            both[1].infer(reverse, y, x)
            forward, reverse = forward[..., 1:].swapaxes(1, 2), reverse[..., 1:]
            mean = np.add(reverse, forward, order="C")
            return Posteriors(np.multiply(mean, 0.5, out=mean), forward, reverse)

        return posteriors

    def scorer(self, samples: int) -> Callable[[Sentences, Sentences], list[float]]:
        forward = self.directions()[0]

        def scores(sources: Sentences, targets: Sentences) -> list[float]:
            (x, y), _ = self._sides(sources, targets)
            return forward.infer(forward.ratios(x, y), x, y).tolist()

        return scores

    def _sides(self, *sides: Sentences) -> tuple[list[Side], list[str]]:
        """Words that training did not see get ids past the lexicon's, and keep known prefixes."""
        lexicon, new, grids = self.vocabulary, {}, []
        for sentences in sides:
            words = list(chain.from_iterable(sentences))
            ids = np.fromiter(lexicon.ids(words), np.int64, len(words))
            for at in np.flatnonzero(ids <= EOS).tolist():  # few words have capitals
                [id_] = lexicon.ids([word := words[at].lower()])
                ids[at] = new.setdefault(word, len(lexicon) + len(new)) if id_ <= EOS else id_
            lengths = np.fromiter(map(len, sentences), np.int64, len(sentences))
            grids.append(np.full((len(sentences), 1 + lengths.max()), PAD))
            grids[-1][np.arange(grids[-1].shape[1]) < lengths[:, None]] = ids
        classes = lexicon.word_classes
        if new:
            classes = np.concatenate([classes, lexicon.classes_of(list(new))])
        return [Side.of(grid, classes) for grid in grids], list(new)

    def _favour_like_spellings(
        self, forward: np.ndarray, reverse: np.ndarray, x: Side, y: Side, new_words: list[str]
    ) -> None:
        """Does for words that are new to their side what the prior did for the others."""
        lexicon = self.vocabulary
        counts = np.pad(lexicon.counts, ((0, 0), (0, len(new_words))))
        real = [side.ids != PAD for side in (x, y)]
        new = [counts[0, x.ids] == 0, counts[1, y.ids] == 0]
        if not any((a & b).any() for a, b in zip(real, new, strict=True)):
            return
        either = new[0][:, :, None] | new[1][:, None]
        b, i, j = np.nonzero(either & real[0][:, :, None] & real[1][:, None])
        spellings = np.concatenate([lexicon.spellings, plain(new_words)])
        factors = np.exp(self.spelling * similarity(spellings[x.ids[b, i]], spellings[y.ids[b, j]]))
        forward[b, j, 1 + i] *= factors
        reverse[b, i, 1 + j] *= factors
