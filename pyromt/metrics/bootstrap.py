"""Whether two systems' scores differ by more than the choice of test sentences explains."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from sacrebleu.metrics import BLEU

from pyromt.data.text import check_aligned
from pyromt.metrics.translation import fitting_tokeniser


class Difference(NamedTuple):
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        tie = ", tie" if self.low <= 0 <= self.high else ""
        return f"{self.value:+z.1f} ({self.low:+.1f} to {self.high:+.1f}){tie}"


def bleu_difference(
    system: Sequence[str], baseline: Sequence[str], references: Sequence[str], draws: int = 2000
) -> Difference:
    """BLEU(system) - BLEU(baseline), with a 95% paired bootstrap interval (Koehn 2004)."""
    check_aligned([system, baseline, references], ["the system", "the baseline", "the reference"])
    bleu = BLEU(tokenize=fitting_tokeniser(references), effective_order=True)
    sides = [_statistics(bleu, lines, references) for lines in (system, baseline)]
    return paired_difference(_corpus_bleu, *sides, draws=draws)


def paired_difference(
    metric: Callable[[np.ndarray], float],
    system: np.ndarray,
    baseline: np.ndarray,
    draws: int = 2000,
) -> Difference:
    """For any metric of summed statistics. Each system has a row of them for each sentence."""

    def difference(weights: np.ndarray) -> float:
        return metric(weights @ system) - metric(weights @ baseline)

    generator, size = np.random.default_rng(0), len(system)
    resamples = (np.bincount(generator.choice(size, size), minlength=size) for _ in range(draws))
    low, high = np.percentile([difference(weights) for weights in resamples], [2.5, 97.5]).tolist()
    return Difference(difference(np.ones(size, int)), low, high)


def _statistics(bleu: BLEU, lines: Sequence[str], references: Sequence[str]) -> np.ndarray:
    scores = (bleu.sentence_score(line, [r]) for line, r in zip(lines, references, strict=True))
    return np.array([[*s.counts, *s.totals, s.sys_len, s.ref_len] for s in scores])


def _corpus_bleu(sums: np.ndarray) -> float:
    *ngrams, length, reference_length = sums.tolist()
    return BLEU.compute_bleu(ngrams[:4], ngrams[4:], length, reference_length, "exp").score
