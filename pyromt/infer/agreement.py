"""Expected counts for two alignment HMMs, alone or by agreement (Liang, Taskar and Klein 2006)."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyromt.distributions.chain import Floats, Ints, kernel
from pyromt.distributions.direction import Counts, Direction, Parts, in_parts
from pyromt.infer.natural import ExpectedCounts

Found = tuple[list[Counts], np.ndarray]


class Agreement(ExpectedCounts):
    """For a model whose sites "y" and "x" are each an `AlignmentHMM` given the other.

    With `agree`, a link counts by the product of its two posteriors, which is the gradient of no
    objective. For the first `unordered_epochs`, both directions are IBM-1.
    """

    def __init__(
        self, log_counts: Mapping[str, Tensor], rate: float, agree: bool, unordered_epochs: float
    ) -> None:
        super().__init__(log_counts, rate)
        self.agree, self.unordered_epochs = agree, unordered_epochs

    def expect(self, sites: Any) -> tuple[dict[str, float], dict[Tensor, Tensor]]:
        both = [sites[side]["fn"].direction for side in "yx"]
        x, y = (sites[side]["value"] for side in "xy")
        ordered = self.epochs >= self.unordered_epochs
        counts, log_probs = expected_counts(both, x, y, self.agree, ordered)
        return dict(zip("yx", log_probs.tolist(), strict=True)), {
            probabilities: torch.from_numpy(part).flatten()
            for hmm, own in zip(both, counts, strict=True)
            for probabilities, part in zip((hmm.translations, hmm.jumps), own, strict=True)
        }


def expected_counts(
    both: Sequence[Direction], source: Tensor, target: Tensor, agree: bool, ordered: bool
) -> Found:
    """Counts and log-likelihoods, of the forward direction and the reverse."""

    def work(parts: Parts) -> Found:
        counts, log_probs = [hmm.no_counts() for hmm in both], np.zeros(2)
        for _, x, y in parts:
            sides = (x, y), (y, x)
            ratios = [hmm.ratios(*sides[n]) for n, hmm in enumerate(both)]
            links = [each.copy() for each in ratios]
            for n, hmm in enumerate(both):
                if ordered:
                    log_probs[n] += hmm.infer(links[n], *sides[n], counts[n]).sum()
                else:
                    log_probs[n] += hmm.infer_unordered(links[n], *sides[n]).sum()
            if agree:
                _multiply(links[0], links[1], x.lengths, y.lengths)
            for n, hmm in enumerate(both):
                hmm.count(links[n], ratios[n], *sides[n], counts[n])
        return counts, log_probs

    (counts, log_probs), *others = in_parts(work, both[0].table.lexicon, source, target)
    for more_counts, more_log_probs in others:
        log_probs += more_log_probs
        for total, more in zip(chain(*counts), chain(*more_counts), strict=True):
            total += more
    return counts, log_probs


@kernel
def _multiply(forward: Floats, reverse: Floats, sources: Ints, targets: Ints) -> None:
    """Gives both directions the product of their links, and NULL what is left of each word."""
    for b in range(len(forward)):
        for i in range(sources[b]):
            reverse[b, i, 0] = 1
        for j in range(targets[b]):
            unlinked = np.float32(1)
            for i in range(sources[b]):
                link = forward[b, j, 1 + i] * reverse[b, i, 1 + j]
                forward[b, j, 1 + i] = reverse[b, i, 1 + j] = link
                reverse[b, i, 0] = max(np.float32(0), reverse[b, i, 0] - link)
                unlinked -= link
            forward[b, j, 0] = max(np.float32(0), unlinked)
