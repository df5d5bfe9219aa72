"""Posterior predictive checks, with a fresh data set for each draw."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

from .effects import LEVEL

TOLERANCE = 0.05  # of the observed value; with enough lines, any model misses by something

Checks = dict[str, Any]


def length_checks(observed: np.ndarray, replicated: np.ndarray) -> Checks:
    """From histograms [lengths] and [draws, lengths]."""
    return {name: _check(of(observed), of(replicated), name) for name, of in _OF_LENGTHS.items()}


def frequency_checks(observed: np.ndarray, replicated: np.ndarray) -> Checks:
    """The share of events that a replicate puts in the wrong bin, and its rank correlation."""
    error = np.abs(replicated - observed).sum(1).mean() / 2 / max(observed.sum(), 1)
    ranks = stats.rankdata(np.vstack([observed, replicated]), axis=1)
    ranks -= ranks.mean(1, keepdims=True)
    ranks /= np.linalg.norm(ranks, axis=1, keepdims=True).clip(min=1e-12)
    return {"frequency_error": 100 * error, "rank_correlation": (ranks[1:] @ ranks[0]).mean()}


def _check(observed: np.ndarray, replicated: np.ndarray, name: str) -> Checks:
    low, high = np.quantile(replicated, [(1 - LEVEL) / 2, (1 + LEVEL) / 2]).tolist()
    slack = max(TOLERANCE * float(observed), name in ("median", "maximum"))  # they are whole
    return {
        "observed": float(observed),
        "low": low,
        "high": high,
        "p": float(np.mean(replicated > observed) + np.mean(replicated == observed) / 2),
        "passes": bool(low - slack <= observed <= high + slack),
    }


def _moment(counts: np.ndarray, power: int) -> np.ndarray:
    return counts @ np.arange(counts.shape[-1], dtype=float) ** power / counts.sum(-1)


def _quantile(counts: np.ndarray, share: float) -> np.ndarray:
    return (counts.cumsum(-1) < share * counts.sum(-1, keepdims=True)).sum(-1)


_OF_LENGTHS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "mean": lambda counts: _moment(counts, 1),
    "sd": lambda counts: (_moment(counts, 2) - _moment(counts, 1) ** 2).clip(min=0) ** 0.5,
    "median": lambda counts: _quantile(counts, 0.5),
    "maximum": lambda counts: _quantile(counts, 1),
}
