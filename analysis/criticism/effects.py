"""How far each system lies from the references, and whether that is a finding."""

import math
from typing import NamedTuple

import numpy as np
from scipy import stats

from .histograms import Histograms

LEVEL = 0.99  # so that a report's five statistics together raise under 5% of false alarms
SMALLEST = {"length": 1.0, "unigram": 5.0, "bigram": 5.0, "skip_bigram": 2.0, "repeats": 2.0}
_FIT_ERROR = 0.15  # of a posterior's median, in its standard deviations


class Effect(NamedTuple):
    """In percent of the references' value."""

    system: str
    statistic: str
    value: float
    low: float
    high: float
    smallest: float
    """The smallest effect that matters."""

    @classmethod
    def of(cls, system: str, statistic: str, interval: np.ndarray) -> Effect:
        value, low, high = interval.tolist()
        return cls(system, statistic, value, low, high, SMALLEST[statistic])

    @property
    def finding(self) -> bool:
        return self.low > self.smallest or self.high < -self.smallest


def paired_spread(draws: np.ndarray, influences: np.ndarray) -> np.ndarray:
    """Rescales a contrast's draws to the spread that resampling whole sources would give it.

    A posterior takes events as independent. But the pairs in a line are not, and a system's line
    follows the reference's. This is the sandwich adjustment of Shaby (2014).
    """
    centre, spread = np.median(draws), max(draws.std(), 1e-12)
    return centre + (draws - centre) / spread * math.hypot(*influences, _FIT_ERROR * spread)


def influence(data: Histograms, group: int) -> np.ndarray:
    """How much each line moves its group's mean score."""
    totals, sizes = data.lines[group] @ data.scores, data.lines[group].sum(1)
    events, lines = max(sizes.sum(), 1), max(np.count_nonzero(sizes), 2)
    return (totals - sizes * totals.sum() / events) / events * math.sqrt(lines / (lines - 1))


def interval(centre: float, spread: float, lines: int, level: float = LEVEL) -> np.ndarray:
    """The centre and both ends, by Student's t."""
    return centre + spread * stats.t.ppf([0.5, (1 - level) / 2, (1 + level) / 2], max(lines - 1, 1))
