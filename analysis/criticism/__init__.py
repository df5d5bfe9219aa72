"""Bayesian comparison of texts by their lengths, unigrams, bigrams and skip-bigrams."""

from .comparison import Comparison, Critic, compare
from .effects import Effect

__all__ = ["Comparison", "Critic", "Effect", "compare"]
