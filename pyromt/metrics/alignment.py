"""Alignment error rate (Och and Ney 2003), with a check that both files count words alike."""

from collections.abc import Set
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

from pyromt.data.links import Link, Links, read_links
from pyromt.data.text import File
from pyromt.errors import UserError
from pyromt.settings import Settings

_CLEARLY_BETTER = 1.0  # points of AER
_ENOUGH_LINKS = 20  # to expect one at a first word


@dataclass(kw_only=True)
class GoldLayout(Settings):
    gold_base: Literal[0, 1] | None = None
    """Where the gold's i-j positions start. By default 0, unless the files suggest otherwise."""
    gold_order: Literal["same", "swapped"] | None = None
    """The gold's sides against those of the links. By default the same, checked likewise."""


def scores(links: Set[Link], sure: Set[Link], possible: Set[Link]) -> dict[str, float]:
    """AER, precision and recall in percent, from counts over the whole corpus."""
    in_sure, in_possible = len(links & sure), len(links & possible)
    return {
        "aer": 100 - 100 * (in_sure + in_possible) / max(1, len(links) + len(sure)),
        "precision": 100 * in_possible / max(1, len(links)),
        "recall": 100 * in_sure / max(1, len(sure)),
    }


def aer(links: File, gold: File, encoding: str = "utf-8", **options: Any) -> dict[str, float]:
    """Scores a file of links against a gold file. `options` are the fields of `GoldLayout`."""
    layout = GoldLayout.of(options)
    predicted, truth = read_links(links, encoding), read_links(gold, encoding)
    if predicted.sentences != truth.sentences:
        raise UserError(
            f"{links} has {predicted.sentences:,} sentences but {gold} has {truth.sentences:,}. "
            "Keep only the links of the annotated sentences, in their order."
        )
    if not truth.sure:
        raise UserError(f"{gold} has no sure link, so recall and AER are undefined.")
    if _seems_to_count_from_1(predicted) and layout.gold_base != 0:
        raise UserError(
            f"{links} has no position 0, so it seems to count from 1. Subtract 1 from its "
            "positions, or give --gold-base 0 if both files count alike."
        )
    bases = _bases(truth, layout.gold_base, gold)
    orders = [layout.gold_order] if layout.gold_order else ["same", "swapped"]
    results = {
        reading: scores(
            predicted.possible, _read_as(truth.sure, *reading), _read_as(truth.possible, *reading)
        )
        for reading in product(bases, orders)
    }
    assumed, best = next(iter(results)), min(results, key=lambda each: results[each]["aer"])
    if results[best]["aer"] > results[assumed]["aer"] - _CLEARLY_BETTER:
        best = (bases[-1] if _seems_to_count_from_1(truth) else bases[0], orders[0])
    doubts = []
    if best[0] != assumed[0]:
        doubts.append("to count from 1: give --gold-base 1, or --gold-base 0 if it does not")
    if best[1] != assumed[1]:
        doubts.append("to have its sides swapped: give --gold-order swapped, or same if not")
    if doubts:
        raise UserError(f"{gold} seems {'. It also seems '.join(doubts)}.")
    return results[assumed]


def _could_count_from_1(links: Links) -> bool:
    return not links.naacl and all(link.source and link.target for link in links.possible)


def _seems_to_count_from_1(links: Links) -> bool:
    return len(links.possible) >= _ENOUGH_LINKS and _could_count_from_1(links)


def _bases(truth: Links, given: int | None, name: File) -> list[int]:
    """What may still have to be taken off the gold's positions, the usual amount first."""
    if _could_count_from_1(truth):
        return [0, 1] if given is None else [given]
    if given == 1 and not truth.naacl:
        raise UserError(f"{name} has a position 0, so it does not count from 1. Drop --gold-base.")
    return [0]


def _read_as(links: Set[Link], base: int, order: str) -> set[Link]:
    step = 1 if order == "same" else -1
    return {Link(sentence, *(i - base, j - base)[::step]) for sentence, i, j in links}
