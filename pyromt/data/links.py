"""Files of word links, as aligners print them and as people annotate them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from operator import index
from typing import NamedTuple

from pyromt.data.text import File, name_of, read_lines
from pyromt.errors import UserError

Listed = Sequence[Iterable[tuple[int, int]]]

_NUMBER, _CONFIDENCE = r"(\d{1,9})", r"(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_PHARAOH = re.compile(rf"{_NUMBER}([-?pP]){_NUMBER}(?::{_CONFIDENCE})?")
_NAACL = re.compile(rf"{_NUMBER}\s+{_NUMBER}\s+{_NUMBER}(?:\s+([SsPp]))?(?:\s+{_CONFIDENCE})?")


class Link(NamedTuple):
    """Sentences count from 0, and positions as their file has them."""

    sentence: int
    source: int
    target: int


@dataclass(frozen=True)
class Links:
    sentences: int
    sure: frozenset[Link]
    possible: frozenset[Link]
    """The sure links included."""
    usual_base: int
    """Where positions start in files of this format."""

    @classmethod
    def of(cls, listed: Listed) -> Links:
        sentences = [*listed]
        links = frozenset(link for n, own in enumerate(sentences) for link in _listed(own, n))
        return cls(len(sentences), links, links, usual_base=0)


def read_links(file: File, encoding: str = "utf-8") -> Links:
    """Reads a line a sentence, `0-0 1?2 2p3`, or NAACL's line a link, `0001 1 1 S`."""
    lines = [*map(str.strip, read_lines(file, encoding))]
    naacl = bool(_NAACL.fullmatch(next(filter(None, lines), "")))
    sentences, found = 0 if naacl else len(lines), defaultdict(set)
    for number, line in enumerate(lines):
        try:
            for link, sure in _naacl(line) if naacl else _pharaoh(line, number):
                sentences = max(sentences, link.sentence + 1)
                found[sure].add(link)
        except ValueError as error:
            raise UserError(f"{name_of(file)}, line {number + 1}: {error}") from None
    sure = frozenset(found[True])
    return Links(sentences, sure, sure | found[False], usual_base=1 if naacl else 0)


def holds_links(file: File, encoding: str = "utf-8") -> bool:
    """Whether its first line that is not blank is in either format."""
    line = next(filter(None, map(str.strip, read_lines(file, encoding))), "-")
    return bool(_NAACL.fullmatch(line)) or all(map(_PHARAOH.fullmatch, line.split()))


def _listed(pairs: Iterable[tuple[int, int]], sentence: int) -> list[Link]:
    with suppress(TypeError, ValueError):
        links = [Link(sentence, index(i), index(j)) for i, j in pairs]
        if all(min(link) >= 0 for link in links):
            return links
    raise UserError(
        f"Sentence {sentence + 1} has {pairs!r:.40} for its links. Give pairs of positions from 0, "
        "such as [(0, 0), (1, 2)]."
    )


def _pharaoh(line: str, sentence: int) -> Iterator[tuple[Link, bool]]:
    for token in line.split():
        if not (match := _PHARAOH.fullmatch(token)):
            raise ValueError(f"{token[:40]!r} is not a link such as 0-1, or 0?1 if only possible.")
        yield Link(sentence, int(match[1]), int(match[3])), match[2] == "-"


def _naacl(line: str) -> Iterator[tuple[Link, bool]]:
    if line:
        if not (match := _NAACL.fullmatch(line)) or int(match[1]) == 0:
            raise ValueError("expected a sentence number from 1, two positions, then S or P.")
        yield Link(int(match[1]) - 1, int(match[2]), int(match[3])), match[4] not in ("P", "p")
