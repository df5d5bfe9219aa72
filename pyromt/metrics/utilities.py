"""Sentence-level scores in percent, for every hypothesis against every reference at once."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache
from itertools import chain, combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyromt.errors import UserError
from pyromt.metrics.overlap import Ints, aligned_chunks, shared_ngrams
from pyromt.metrics.translation import fitting_tokeniser

Lines = Sequence[str]
Scores = NDArray[np.float64]

_SKIP_WITHIN = 256  # words; all the pairs of a longer line would not fit in memory


def chrf(hypotheses: Lines, references: Lines) -> Scores:
    """sacrebleu's sentence chrF (Popović 2015)."""
    lines, rows, columns = _distinct(hypotheses, references)
    squeezed = ["".join(line.split()) for line in lines]
    symbols = np.frombuffer("".join(squeezed).encode("utf-32-le"), np.int32).astype(np.int64)
    matches = shared_ngrams(symbols, _ends(squeezed), 6)
    counts = matches.diagonal(0, 1, 2)
    # An order that either side is too short for has no matches, and is left out of the mean.
    shares = np.einsum("nst,ns->st", matches, 1 / counts.clip(min=1))
    orders = (counts > 0).sum(0)
    precision = shares / np.minimum.outer(orders, orders).clip(min=1)
    return _f_score(precision, precision.T, recall_weight=0.8)[rows][:, columns]


def bleu(hypotheses: Lines, references: Lines, tokeniser: str | None = None) -> Scores:
    """sacrebleu's sentence BLEU. By default the tokeniser is one that fits the references."""
    lines, rows, columns = _distinct(hypotheses, references)
    matches = shared_ngrams(*_numbered(_words(lines, references, tokeniser)), 4)
    counts, matches = matches.diagonal(0, 1, 2), matches[:, rows][:, :, columns]
    totals = counts[:, rows, None]
    smoothed = np.where(matches > 0, matches, 0.5 ** (matches == 0).cumsum(0))
    logs = np.where(totals > 0, np.log(smoothed / totals.clip(min=1)), 0)
    brevity = (1 - counts[0, columns] / totals[0].clip(min=1)).clip(max=0)
    return 100 * np.exp(brevity + logs.sum(0) / (totals > 0).sum(0).clip(min=1)) * (matches[0] > 0)


def meteor(hypotheses: Lines, references: Lines, tokeniser: str | None = None) -> Scores:
    """METEOR with its exact stage alone, on lower-cased words (Banerjee and Lavie 2005).

    It has no stems, synonyms or paraphrases, so it is not comparable with published scores.
    """
    lines, rows, columns = _distinct(hypotheses, references)
    words = _numbered(_words([line.lower() for line in lines], references, tokeniser))
    matches, chunks = shared_ngrams(*words, 1)[0], aligned_chunks(*words, rows, columns)
    penalty = 0.5 * (chunks / matches[rows][:, columns].clip(min=1)) ** 3
    return _overlap(matches, recall_weight=0.9)[rows][:, columns] * (1 - penalty)


def unigram_f1(hypotheses: Lines, references: Lines) -> Scores:
    """Over sets of words."""
    return _of_sets(hypotheses, references, set)


def skip_bigram_f1(hypotheses: Lines, references: Lines) -> Scores:
    """Over sets of ordered word pairs, at any distance. A lone word stands for itself."""
    return _of_sets(
        hypotheses, references, lambda words: {*combinations(words[:_SKIP_WITHIN], 2)} or {*words}
    )


UTILITIES: dict[str, Callable[[Lines, Lines], Scores]] = {
    "chrf": chrf,
    "bleu": bleu,
    "meteor": meteor,
    "unigram": unigram_f1,
    "skip-bigram": skip_bigram_f1,
}


def _of_sets(hypotheses: Lines, references: Lines, members: Callable[[list[str]], set]) -> Scores:
    lines, rows, columns = _distinct(hypotheses, references)
    matches = shared_ngrams(*_numbered([*map(members, _words(lines, references))]), 1)[0]
    return _overlap(matches, recall_weight=0.5)[rows][:, columns]


def _overlap(matches: NDArray[np.int32], recall_weight: float) -> Scores:
    precision = matches / matches.diagonal().clip(min=1)[:, None]
    return _f_score(precision, precision.T, recall_weight)


def _f_score(precision: Scores, recall: Scores, recall_weight: float) -> Scores:
    mean = recall_weight * precision + (1 - recall_weight) * recall
    return 100 * precision * recall / mean.clip(min=1e-30)


def _distinct(hypotheses: Lines, references: Lines) -> tuple[list[str], Ints, Ints]:
    """The different lines of both, and where each side's lie among them."""
    if isinstance(hypotheses, str) or isinstance(references, str):
        raise UserError("Pass lists of sentences, such as [hypothesis] and [reference].")
    numbers: dict[str, int] = {}
    rows, columns = (
        np.array([numbers.setdefault(line, len(numbers)) for line in side], np.int64)
        for side in (hypotheses, references)
    )
    return list(numbers), rows, columns


def _words(lines: Lines, references: Lines, tokeniser: str | None = None) -> list[list[str]]:
    tokenise = _tokeniser(tokeniser or fitting_tokeniser(references))
    return [tokenise(line.rstrip()).split() for line in lines]


@cache
def _tokeniser(name: str) -> Callable[[str], str]:
    from sacrebleu.metrics import BLEU  # slow to import, and chrF does not need it

    return BLEU(tokenize=name).tokenizer


def _numbered(sentences: Sequence[Any]) -> tuple[Ints, Ints]:
    numbers: dict[Hashable, int] = {}
    symbols = [numbers.setdefault(each, len(numbers)) for each in chain(*sentences)]
    return np.array(symbols, np.int64), _ends(sentences)


def _ends(sentences: Iterable[Any]) -> Ints:
    return np.cumsum([0, *map(len, sentences)], dtype=np.int64)
