"""Sentence pairs in their documents, batched as passages."""

import copy
import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pyromt.data.batch import Batch
from pyromt.data.corpus import MAX_LENGTH, Corpus
from pyromt.data.demo import Split, documents
from pyromt.data.encoded import Indices
from pyromt.data.outline import Outline, written
from pyromt.data.text import Cleaned, File, check_aligned, name_of, read_aligned, read_ids
from pyromt.data.vocabulary import DEFAULT_SIZE
from pyromt.errors import UserError

WINDOW = 8
_LONE = 0.3  # of passages in training, so that a system can do without context too


class Documents(Corpus):
    """A blank line on both sides ends a document, unless `ids` names each line's.

    After a tab, an id may have a section heading. A batch holds passages of at most `window`
    sentences, which are cut afresh in each epoch.
    """

    def __init__(
        self,
        sources: Sequence[str],
        targets: Sequence[str],
        ids: Sequence[str] | None = None,
        window: int = WINDOW,
        name: str = "the corpus",
    ) -> None:
        if window < 1:
            raise UserError(f"A window holds one sentence or more, not {window}.")
        self._hold([Cleaned.of(sources), Cleaned.of(targets)], name, None)
        lines, marks = written(self.sides, ids)
        super()._keep(lines)
        self.window, self.marks, self._outline = window, marks, None
        self._drop_blank()

    @classmethod
    def read(  # type: ignore
        cls, source: File, target: File, ids: File | None = None, encoding: str = "utf-8"
    ) -> Documents:
        sides = read_aligned([source, target], encoding)
        if (names := read_ids(ids, encoding)) and ids:
            check_aligned([sides[0], names], [name_of(source), name_of(ids)])
        return cls(sides[0], sides[1], names, name=f"{source} and {target}")

    @classmethod
    def demo(cls, split: Split = "train") -> Documents:  # type: ignore
        lines = (
            (pair.english, pair.german, f"{number}\t{section.heading}")
            for number, document in enumerate(documents(split))
            for section in document.sections
            for pair in section.pairs
        )
        sources, targets, ids = zip(*lines, strict=True)
        return cls(sources, targets, ids, name="the synthetic demo corpus")

    @property
    def ids(self) -> list[str]:
        """For each line, in the form that `translate` and `score` take as `documents`."""
        return [f"{document}\t{section}" for document, section in self.marks.tolist()]

    @property
    def layout(self) -> dict[str, Any]:
        return {"documents": self.ids}

    @property
    def outline(self) -> Outline:
        if not self._encoded:
            self.encode()
        self._outline = self._outline or Outline(self._encoded[0], self._encoded[1], self.marks)
        return self._outline

    def encode(self, vocabulary: Any = DEFAULT_SIZE, max_length: int = MAX_LENGTH) -> Documents:
        self._outline = None
        super().encode(vocabulary, max_length)
        return self

    def fingerprint(self) -> str:
        return super().fingerprint() + hashlib.sha256(self.marks.tobytes()).hexdigest()

    def hold_out(self, seed: int = 0) -> Documents:
        """Removes 5% of the lines, at most 1,000: whole documents, or the end of a long one."""
        if len(self) < 2:
            raise UserError(f"There is too little in {self.name} to hold any out. Give --valid.")
        numbers = self.marks[:, 0]
        ranks = np.random.default_rng(seed).permutation(numbers.max() + 1)[numbers]
        order, wanted = ranks.argsort(kind="stable"), min(1000, max(1, len(self) // 20))
        whole = np.count_nonzero(ranks >= ranks[order[-wanted]])
        count = whole if whole <= min(2 * wanted, len(self) // 2) else wanted
        held = copy.copy(self)
        held._keep(np.sort(order[-count:]))
        self._keep(np.sort(order[:-count]))
        return held

    def _epoch(
        self, tokens: int, generator: np.random.Generator, start: int, mixed: int
    ) -> Iterator[Batch]:
        """Sentences of all lengths share a batch, so `tokens` counts no padding."""
        outline, lengths = self.outline, self._lengths
        cuts = np.where(generator.random(len(self)) < _LONE, 1, self.window).cumsum()
        cuts -= generator.integers(self.window)
        starts = np.union1d(cuts[(cuts > 0) & (cuts < len(self))], outline.firsts)
        sizes = np.diff(starts, append=len(self))
        order = generator.permutation(len(starts))
        order = order[np.maximum.reduceat(lengths, starts)[order].argsort(kind="stable")]
        costs = np.add.reduceat(lengths, starts)[order]
        groups = np.split(order, np.flatnonzero(np.diff((costs.cumsum() - 1) // tokens)) + 1)
        for number in generator.permutation(len(groups))[start:]:
            context = outline.context(starts[groups[number]], sizes[groups[number]])
            sides = (side.padded(context.own) for side in (context.source, context.target))
            yield Batch(next(sides), next(sides), context=context)

    def _keep(self, rows: Indices) -> None:
        super()._keep(rows)
        self.marks, self._outline = self.marks[rows], None
