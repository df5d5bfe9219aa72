"""The "@@" task of Aziz et al. (2020): synthetic words, to be linked to the pieces they join."""

from random import Random
from typing import NamedTuple

PREFIXES = ("ba", "bee", "di", "fo", "gu", "ha", "ji", "ko", "lu", "me")
ROOTS = ("dam", "dum", "kel", "mir", "nop", "pax", "rug", "sev", "tol")
SUFFIXES = ("an", "ek", "il", "os", "ur", "yt", "za", "zo")
# Repeats give weights: a third of words lack a prefix, and three eighths a suffix.
_PARTS = (PREFIXES + ("",) * 5, ROOTS + ROOTS[:1], SUFFIXES + SUFFIXES[:2] + ("",) * 6)


class ToyPairs(NamedTuple):
    sources: list[str]
    """Such as `bee@@ dum@@ zo dam .`"""
    targets: list[str]
    """Such as `beedumzo dam .`"""
    links: list[list[tuple[int, int]]]


def toy_pairs(count: int, seed: int = 0) -> ToyPairs:
    """No aligner that gives a target word one link can do better than an AER of about 35."""
    random, pairs = Random(seed), ToyPairs([], [], [])
    for _ in range(count):
        words = [[*filter(None, map(random.choice, _PARTS))] for _ in range(random.randint(1, 9))]
        words.append(["."])
        pairs.sources.append(" ".join("@@ ".join(pieces) for pieces in words))
        pairs.targets.append(" ".join("".join(pieces) for pieces in words))
        pairs.links.append([*enumerate(j for j, pieces in enumerate(words) for _ in pieces)])
    return pairs
