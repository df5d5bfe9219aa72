"""How a translator's probability is spread, and what that leaves for a decision rule."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from pyromt.metrics.translation import fitting_tokeniser
from pyromt.metrics.utilities import meteor
from pyromt.systems.translator import Translator

_LATENT_DRAWS = 16


class Spread(NamedTuple):
    probability: np.ndarray
    """[lines, samples]: of the different texts among the samples so far."""
    distinct: np.ndarray
    """[lines]: how many texts there are in all."""
    beam_share: np.ndarray
    """[lines]: the share of samples that are the beam's output."""


def spread(system: Translator, sources: Sequence[str], samples: int, seed: int = 0) -> Spread:
    """A text counts once, with the probability of its usual pieces and any latent summed out."""
    rows = []
    drawn = system.candidates(sources, samples=samples, seed=seed)
    for source, found, beam in zip(sources, drawn, system.translate(sources), strict=True):
        texts = np.array([each.text.strip() for each in found], object)
        distinct, first = np.unique(texts, return_index=True)
        new = np.zeros(samples)
        new[first] = np.exp(system.score([source] * len(first), distinct, _LATENT_DRAWS))
        rows.append((new.cumsum(), len(first), np.mean(texts == beam.strip())))
    return Spread(*map(np.array, zip(*rows, strict=True)))


def sentence_meteor(outputs: Sequence[Sequence[str]], references: Sequence[str]) -> np.ndarray:
    """[lines, outputs a line]."""
    tokeniser, lines = fitting_tokeniser(references), zip(outputs, references, strict=True)
    return np.stack([meteor(own, [reference], tokeniser)[:, 0] for own, reference in lines])


def oracle(scores: np.ndarray) -> np.ndarray:
    """For n from 1 up, the mean best of n of each line's `scores`, over every choice of the n."""
    size = scores.shape[1]
    ranks = np.arange(size + 1)
    all_within = stats.hypergeom.pmf(ranks[1:, None], size, ranks, ranks[1:, None])  # [n, rank]
    return np.diff(all_within) @ np.sort(scores).mean(0)
