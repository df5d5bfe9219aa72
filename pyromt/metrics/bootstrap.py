"""Whether two systems' scores differ by more than the choice of test sentences explains."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pyromt.metrics.translation import CorpusMetric


class Difference(NamedTuple):
    value: float
    low: float
    high: float

    @property
    def tie(self) -> bool:
        return self.low <= 0 <= self.high

    def __str__(self) -> str:
        tie = ", tie" if self.tie else ""
        return f"{self.value:+z.1f} ({self.low:+.1f} to {self.high:+.1f}){tie}"


def bleu_difference(
    system: Sequence[str], baseline: Sequence[str], references: Sequence[str], draws: int = 2000
) -> Difference:
    """BLEU(system) - BLEU(baseline), with a 95% paired bootstrap interval (Koehn 2004)."""
    return _difference("bleu", system, baseline, references, draws)


def chrf_difference(
    system: Sequence[str], baseline: Sequence[str], references: Sequence[str], draws: int = 2000
) -> Difference:
    return _difference("chrf", system, baseline, references, draws)


def mean_difference(system: np.ndarray, baseline: np.ndarray) -> Difference:
    """For the mean of a value that each example has."""
    return paired_difference(lambda total: float(total / len(system)), system, baseline)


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


def _difference(
    name: str, system: Sequence[str], baseline: Sequence[str], references: Sequence[str], draws: int
) -> Difference:
    metric = CorpusMetric(name, references)
    return paired_difference(metric, metric.statistics(system), metric.statistics(baseline), draws)
