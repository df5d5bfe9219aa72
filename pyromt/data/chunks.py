"""Sentence pairs as words, in runs whose grids of links fit in memory together."""

from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pyromt.data.encoded import group_by_length
from pyromt.data.pairs import words_of

Sentences = Sequence[list[str]]

_CELLS_AT_ONCE = 2**22


class Chunk(NamedTuple):
    sources: Sentences
    targets: Sentences
    batches: list[list[int]]
    """Rows of similar length. A pair that is blank or skipped is in none."""

    def take(self, rows: list[int]) -> tuple[Sentences, Sentences]:
        return [self.sources[row] for row in rows], [self.targets[row] for row in rows]


def chunks(
    sources: list[str], targets: list[str], skipped: Container[int], batch_cells: int
) -> Iterator[Chunk]:
    """`skipped` has line numbers, which count from 1."""
    xs, ys, lengths, cells = [], [], [], 0
    for number, (source, target) in enumerate(zip(sources, targets, strict=True), 1):
        xs.append(x := words_of(source))
        ys.append(y := words_of(target))
        lengths.append(max(len(x), len(y)) if x and y and number not in skipped else 0)
        cells += (len(x) + 8) * (len(y) + 8)
        if cells > _CELLS_AT_ONCE or number == len(sources):
            batches = group_by_length(np.square(lengths), batch_cells, np.flatnonzero(lengths))
            yield Chunk(xs, ys, [rows.tolist() for rows in batches])
            xs, ys, lengths, cells = [], [], [], 0
