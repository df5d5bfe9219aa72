"""Where documents and their sections begin: at blank lines, or as a list of ids says."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from os import PathLike
from typing import NamedTuple

import numpy as np

from pyromt.data.context import Context, Part
from pyromt.data.encoded import Encoded, Indices, ranges
from pyromt.data.text import Cleaned, check_aligned, clean
from pyromt.errors import UserError


class Mark(NamedTuple):
    """Lines in a row share a document, or a section, for as long as they share its number."""

    document: int
    section: int


def marked(
    lines: Iterable[tuple[str, ...]], ids: Iterable[str] | None
) -> Iterator[tuple[tuple[str, ...], Mark | None]]:
    """Each line's sides and its mark, which is None if all the sides are blank.

    `ids` has each line's document, and after a tab any section heading. With them, a blank line
    ends nothing.
    """
    if isinstance(ids, str | PathLike):
        raise UserError("Pass a document id for each line, not one string or path.")
    names, last, mark, number = iter(() if ids is None else ids), None, Mark(-1, -1), 0
    files = ids.files if isinstance(ids, Cleaned) else ()
    advice = f"Give one for each line{''.join(f' in {name}' for name, _ in files)}."
    for number, sides in enumerate(lines, 1):
        written = any(map(str.strip, sides))
        if ids is None:
            key = ("", "") if written else None
        elif (name := next(names, None)) is None:
            raise UserError(f"The document ids end before line {number:,}. {advice}")
        elif not written:
            key = last
        elif not (key := tuple(map(clean, str(name).partition("\t")[::2])))[0]:
            raise UserError(f"Line {number:,} has no document id. {advice}")
        if key and key != last:
            mark = Mark(mark.document + (not last or key[0] != last[0]), mark.section + 1)
        last = key
        yield sides, mark if written else None
    if spare := sum(bool(str(name).strip()) for name in names):
        raise UserError(f"There are {number + spare:,} document ids for {number:,} lines. {advice}")


def written(sides: Sequence[Sequence[str]], ids: Sequence[str] | None) -> tuple[Indices, Indices]:
    """The lines that are not blank on every side, and their marks as [lines, 2]."""
    check_aligned(sides, ["the source", *["the target"] * (len(sides) - 1)])
    marks = (mark for _, mark in marked(zip(*sides, strict=True), ids))
    found = np.array([(n, *mark) for n, mark in zip(count(), marks) if mark], int).reshape(-1, 3)
    return found[:, 0], found[:, 1:]


class Outline:
    """Encoded sentences in their documents, from which passages are cut."""

    def __init__(self, source: Encoded, target: Encoded, marks: Indices) -> None:
        self.source, self.target = source, target
        begins = np.diff(marks, axis=0, prepend=-1) != 0
        self._numbers = begins.cumsum(0) - 1
        self._edges = [np.append(np.flatnonzero(each), len(marks)) for each in begins.T]
        self._parts: dict[tuple[int, int], Part] = {}
        self.firsts = self._edges[0][self._numbers[:, 0]]
        """The first row of each row's document."""
        self.ends = self._edges[0][self._numbers[:, 0] + 1]

    def context(self, starts: Indices, lengths: Indices, own: Indices | None = None) -> Context:
        """Those passages. By default all their sentences are the batch's own."""
        rows = ranges(starts, lengths)
        documents, sections = (
            [self._part(kind, number) for number in self._numbers[rows, kind].tolist()]
            for kind in (0, 1)
        )
        own = np.arange(len(rows)) if own is None else own
        sides = self.source.select(rows), self.target.select(rows)
        return Context(*sides, ranges(0 * starts, lengths), own, documents, sections)

    def around(self, rows: Indices, window: int, reach: int | None = None) -> Context:
        """The passages in which these sentences are translated and scored.

        Passages of `window` sentences overlap by half, so each has that much before it. A system
        that reads only the `reach` sentences before is given no more.
        """
        firsts, half = self.firsts[rows], window // 2
        starts = firsts + half * ((rows - firsts - window) // half + 1).clip(min=0)
        ends = np.minimum(starts + window, self.ends[rows])
        if reach is not None:
            starts, ends = np.maximum(firsts, rows - reach), rows + 1
        spans, which = np.unique(np.stack([starts, ends - starts], 1), axis=0, return_inverse=True)
        offsets = spans[:, 1].cumsum() - spans[:, 1]
        return self.context(spans[:, 0], spans[:, 1], offsets[which.ravel()] + rows - starts)

    def parts(self, sections: bool) -> list[Part]:
        return [self._part(sections, number) for number in range(len(self._edges[sections]) - 1)]

    def _part(self, kind: int, number: int) -> Part:
        if (kind, number) not in self._parts:
            rows = slice(*self._edges[kind][number : number + 2])
            self._parts[kind, number] = Part(self.source.select(rows), self.target.select(rows))
        return self._parts[kind, number]
