"""Expected counts for two alignment HMMs, alone or by agreement (Liang, Taskar and Klein 2006)."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from pyromt.distributions.alignment import Counts, Direction, in_parts
from pyromt.distributions.chain import Floats, Ints, kernel
from pyromt.distributions.translations import Side


class Expected(NamedTuple):
    counts: Counts
    log_prob: float


def expected_counts(
    both: Sequence[Direction], source: Tensor, target: Tensor, agree: bool, ordered: bool
) -> list[Expected]:
    """For the forward and the reverse direction. Without `ordered`, both are IBM-1.

    With `agree`, a link counts by the product of its two posteriors. That is the gradient of no
    objective.
    """

    def work(parts: Iterator[tuple[np.ndarray, Side, Side]]) -> list[Expected]:
        counts, log_probs = [hmm.probabilities.zeros() for hmm in both], np.zeros(2)
        for _, x, y in parts:
            directions = list(zip(both, counts, ((x, y), (y, x)), strict=True))
            ratios = [hmm.ratios(*sides) for hmm, _, sides in directions]
            links = [each.copy() for each in ratios]
            for number, (hmm, own, sides) in enumerate(directions):
                if ordered:
                    log_probs[number] += hmm.infer(links[number], *sides, own.jumps).sum()
                else:
                    log_probs[number] += hmm.infer_unordered(links[number], *sides).sum()
            if agree:
                _multiply(*links, x.lengths, y.lengths)
            for number, (hmm, own, sides) in enumerate(directions):
                hmm.count(own, links[number], ratios[number], *sides)
        return list(map(Expected, counts, log_probs.tolist()))

    totals, *others = in_parts(work, both[0].table.lexicon, source, target)
    for other in others:
        totals = [
            Expected(Counts(*map(np.add, a.counts, b.counts, a.counts)), a.log_prob + b.log_prob)
            for a, b in zip(totals, other, strict=True)
        ]
    return totals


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
