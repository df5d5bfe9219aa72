"""Labelled bracket scores, as evalb gives them under COLLINS.prm."""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from pyromt.data.trees import TOP, Tree
from pyromt.errors import UserError

_PUNCTUATION = {",", ":", ".", "``", "''"}
_SAME = {"PRT": "ADVP"}


def bracket_scores(parses: Sequence[Tree], gold: Sequence[Tree]) -> dict[str, float]:
    """In percent, from counts that are summed over all the sentences."""
    counts = bracket_counts(parses, gold)
    matched, found, wanted = sums = counts.sum(0)
    return {
        "f1": f1(sums),
        "precision": float(100 * matched / max(found, 1)),
        "recall": float(100 * matched / max(wanted, 1)),
        "exact_match": float(100 * (np.ptp(counts, axis=1) == 0).mean()),
    }


def bracket_counts(parses: Sequence[Tree], gold: Sequence[Tree]) -> np.ndarray:
    """For each sentence: the brackets that match, those of the parse, and the gold ones."""
    if len(parses) != len(gold) or not gold:
        raise UserError(f"There are {len(parses):,} parses for {len(gold):,} gold trees.")
    rows = []
    for number, (parse, truth) in enumerate(zip(parses, gold, strict=True), 1):
        if parse.words != truth.words:
            raise UserError(f"Parse {number} does not have the words of its gold tree.")
        # Punctuation takes no room, so where it is attached does not matter.
        places = [0, *accumulate(tag not in _PUNCTUATION for tag in truth.tags)]
        found, wanted = _brackets(parse, places), _brackets(truth, places)
        rows.append([(found & wanted).total(), found.total(), wanted.total()])
    return np.array(rows)


def f1(sums: np.ndarray) -> float:
    return float(200 * sums[0] / max(sums[1] + sums[2], 1))


def _brackets(tree: Tree, places: list[int]) -> Counter:
    return Counter(
        (_SAME.get(label, label), places[start], places[end])
        for label, start, end in tree.brackets
        if label != TOP and places[start] < places[end]
    )
