"""Aligners whose models work on BPE pieces, and the way back to words."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, takewhile
from numbers import Integral
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyro
import torch
import torch.nn.functional as F
from pyro import poutine
from torch import Tensor

from pyromt.data.batch import Batch
from pyromt.data.chunks import Sentences
from pyromt.data.corpus import MAX_LENGTH, Corpus
from pyromt.data.encoded import Encoded
from pyromt.data.pairs import words_of
from pyromt.data.symbols import EOS, PAD
from pyromt.data.vocabulary import DEFAULT_SIZE, Vocabulary
from pyromt.decode.links import Posteriors
from pyromt.distributions.latents import log_weights
from pyromt.hardware import seeded
from pyromt.systems.aligner import Aligner

MAX_PIECES = 8192
_CELLS_DRAWN = 2**22


@contextmanager
def each_word(ids: Tensor) -> Iterator[None]:
    """Plates over the sentences and the positions of `ids`, masked at EOS and padding."""
    with (
        pyro.plate("sentences", len(ids), dim=-2),
        pyro.plate("words", ids.shape[1], dim=-1),
        poutine.mask(mask=ids > EOS),  # type: ignore
    ):
        yield


def importance_sampled(system: Any, batch: Batch, samples: int) -> Tensor:
    """log p(y_j | x), from a system's `prior`, `posterior` and `words`.

    Half the draws are the prior's, so no weight exceeds 2 however badly the guide fits. Pairs go
    alone, so that their noise never changes.
    """
    found, half = torch.zeros_like(batch.pair[1], dtype=torch.float32), math.ceil(samples / 2)
    seeds = batch.seeds()
    for row, sides in enumerate(zip(*batch.pair, strict=True)):
        source, target = (side[side != PAD][None] for side in sides)
        p, q = system.prior(source, target), system.posterior(source, target)
        at_once, weights = max(1, _CELLS_DRAWN // (source.numel() * target.numel())), []
        with seeded(seeds[row], found.device):
            for done in range(0, half, at_once):
                a = torch.cat([side.sample([min(at_once, half - done)]) for side in (p, q)])
                log_weight = log_weights(a, p, [p, q], half)
                weights.append(system.words(source, a).log_prob(target) + log_weight)
        found[row, : target.numel()] = torch.cat(weights).logsumexp(0)[0]
    return found


class Spelling(NamedTuple):
    ids: Tensor
    """[B, T] pieces, then EOS and padding."""
    words: Tensor
    """[B, T] the word that each piece is from, counting from 1; 0 at EOS and padding."""

    @classmethod
    def of(cls, sentences: Sentences, vocabulary: Vocabulary) -> Spelling:
        types = list(set(chain(*sentences)))
        pieces = {word: ids[:-1] for word, ids in zip(types, vocabulary.encode(types), strict=True)}
        ids = ([*chain(*map(pieces.__getitem__, words)), EOS] for words in sentences)
        numbers = (
            [*(number for number, word in enumerate(words, 1) for _ in pieces[word]), 0]
            for words in sentences
        )
        rows = np.arange(len(sentences))
        return cls(Encoded.of(ids).padded(rows), Encoded.of(numbers).padded(rows))

    @classmethod
    def read(cls, ids: Tensor, vocabulary: Vocabulary) -> tuple[Spelling, Sentences]:
        """The reverse of `of`: also gives the words that these pieces spell."""
        sentences, numbers = [], np.zeros(ids.shape, np.int64)
        for row, sentence in enumerate(ids.tolist()):
            words: list[list[int]] = []
            for position, id_ in enumerate(takewhile(EOS.__lt__, sentence)):
                if not words or vocabulary.starts_word(id_):
                    words.append([])
                words[-1].append(id_)
                numbers[row, position] = len(words)
            sentences.append([vocabulary.decode(word) for word in words])
        return cls(ids, torch.from_numpy(numbers)), sentences

    def pooled(self, grid: Tensor, how: str) -> Tensor:
        """From [B, X, pieces] to [B, words, X]."""
        words = grid.new_zeros(*grid.shape[:2], 1 + max(1, int(self.words.max())))
        words.scatter_reduce_(2, self.words[:, None].expand_as(grid), grid, how, include_self=False)
        return words[..., 1:].mT

    def spread(self, grid: Tensor) -> Tensor:
        """From [B, X, words] to [B, pieces, X]."""
        return F.pad(grid, (1, 0)).gather(2, self.words[:, None].expand(-1, grid.shape[1], -1)).mT


class PieceAligner(Aligner):
    limit = f"{Aligner.limit}, or {MAX_PIECES:,} pieces"
    pooling: ClassVar[tuple[str, str]] = ("amax", "amax")
    """How a link between words is made from those of its source's pieces, then its target's."""

    @classmethod
    def prepare(
        cls, corpus: Corpus, vocabulary: Any = DEFAULT_SIZE, max_length: int = MAX_LENGTH
    ) -> Corpus:
        corpus.sides = [[" ".join(words_of(line)) for line in side] for side in corpus.sides]
        if isinstance(vocabulary, Integral):
            vocabulary = Vocabulary.learn([*chain(*corpus.sides)], int(vocabulary), tokenised=True)
        return corpus.encode(vocabulary, max_length)

    def link_probabilities(self, batch: Batch) -> Tensor:
        """[B, target pieces, source pieces]."""
        raise NotImplementedError

    def log_likelihoods(self, batch: Batch, samples: int) -> Tensor:
        """log p(y_j | x), as [B, target pieces]."""
        raise NotImplementedError

    def linker(self) -> Callable[[Sentences, Sentences], Posteriors]:
        def posteriors(sources: Sentences, targets: Sentences) -> Posteriors:
            source, target = self._spell(sources, targets)
            pieces = self.link_probabilities(Batch(source.ids, target.ids).to(self.device))
            by_source = source.pooled(pieces.float().cpu(), self.pooling[0])
            words = target.pooled(by_source, self.pooling[1]).mT.numpy()
            return Posteriors(words, forward=words)

        return posteriors

    def scorer(self, samples: int) -> Callable[[Sentences, Sentences], list[float]]:
        def scores(sources: Sentences, targets: Sentences) -> list[float]:
            source, target = self._spell(sources, targets)
            batch = Batch(source.ids, target.ids).to(self.device)
            log_probs = self.log_likelihoods(batch, samples)
            return log_probs.where(batch.pair[1] > EOS, 0).sum(1).tolist()

        return scores

    def too_long(self, line: str) -> bool:
        return super().too_long(line) or len(self.vocabulary.encode([line])[0]) > MAX_PIECES

    def _spell(self, *sides: Sentences) -> list[Spelling]:
        return [Spelling.of(side, self.vocabulary) for side in sides]
