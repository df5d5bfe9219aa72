"""Alignment error rate (Och and Ney 2003), with a check that both files count words alike."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from itertools import product
from os import PathLike
from typing import Any, Literal

from pyromt.data.links import Link, Links, Listed, read_links
from pyromt.data.text import File
from pyromt.errors import UserError
from pyromt.settings import Settings

Reading = tuple[int, str]  # a base and an order

_CLEARLY_BETTER = 1.0  # points of AER
_ENOUGH_LINKS = 20  # to expect one at a first word


@dataclass(kw_only=True)
class GoldLayout(Settings):
    gold_base: Literal[0, 1] | None = None
    """Where the gold's positions start. By default 0 for i-j and 1 for NAACL, with a check."""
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


def aer(
    links: File | Listed,
    gold: File | Listed,
    encoding: str = "utf-8",
    lengths: Sequence[tuple[int, ...]] = (),
    **options: Any,
) -> dict[str, float]:
    """Scores links against gold ones: files, or lists as `align` gives. See `GoldLayout`.

    Given each pair's two `lengths` in words, it checks that the gold lies within them.
    """
    layout = GoldLayout.of(options)
    predicted, links = _read(links, encoding, "the output")
    truth, gold = _read(gold, encoding, "the gold")
    if predicted.sentences != truth.sentences:
        raise UserError(
            f"{links} has {predicted.sentences:,} sentences but {gold} has {truth.sentences:,}. "
            "Keep only the links of the annotated sentences, in their order."
        )
    if not truth.sure:
        raise UserError(f"{gold} has no sure link, so recall and AER are undefined.")
    if predicted.sure != predicted.possible and truth.sure == truth.possible:
        raise UserError(
            f"Only {links} has possible links, so it seems to be the gold. Put it last."
        )
    found = _read_as(predicted.possible, predicted.usual_base)
    # Gold that is read from -1 fits links that count from 1.
    bases = [truth.usual_base, 1 - truth.usual_base, -1]
    if layout.gold_base is not None:
        bases = [layout.gold_base]
    orders = [layout.gold_order] if layout.gold_order else ["same", "swapped"]
    results = {
        reading: scores(found, _read_as(truth.sure, *reading), _read_as(truth.possible, *reading))
        for reading in product(bases, orders)
    }
    assumed, best = next(iter(results)), min(results, key=lambda each: results[each]["aer"])
    if results[best]["aer"] > results[assumed]["aer"] - _CLEARLY_BETTER:
        only_gold_from_1 = _avoids_0(truth.possible) and not _avoids_0(found)
        best = (1 if only_gold_from_1 and 1 in bases else bases[0], orders[0])
    if best != assumed:
        raise UserError(" ".join(_doubts(assumed, best, links, gold)))
    for n, i, j in sorted(_read_as(truth.possible, *assumed)) if lengths else ():
        if i >= lengths[n][0] or j >= lengths[n][1]:
            raise UserError(
                f"{gold} links a word past the end of sentence {n + 1}. Tokenise the text as it "
                "was annotated."
            )
    return results[assumed]


def _read(links: File | Listed, encoding: str, name: str) -> tuple[Links, str]:
    if isinstance(links, str | PathLike):
        return read_links(links, encoding), str(links)
    return Links.of(links), name


def _avoids_0(links: Set[Link]) -> bool:
    return len(links) >= _ENOUGH_LINKS and all(link.source and link.target for link in links)


def _read_as(links: Set[Link], base: int, order: str = "same") -> set[Link]:
    """Counting from 0. In a file that counts from 1, position 0 is NULL."""
    step = 1 if order == "same" else -1
    return {Link(n, *(i - base, j - base)[::step]) for n, i, j in links if min(i, j) >= base}


def _doubts(assumed: Reading, likelier: Reading, links: File, gold: File) -> Iterator[str]:
    usual, base = assumed[0], likelier[0]
    if base == 1 != usual:
        yield f"{gold} seems to count from 1: give --gold-base 1, or 0 if it does not."
    elif base == -1:
        yield f"{links} seems to count from 1: subtract 1, or give --gold-base {usual} if not."
    elif base != usual:
        yield f"{gold} and {links} seem to count alike: give --gold-base 0, or 1 if they do not."
    if likelier[1] != assumed[1]:
        yield f"{gold} seems to have its sides swapped: give --gold-order swapped, or same if not."
