"""Corpora with gold word links, and scores on them."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from pyromt.data.links import Link, Links, Listed, read_links
from pyromt.data.pairs import read_pairs
from pyromt.data.text import read_aligned, read_lines
from pyromt.data.toy import toy_pairs
from pyromt.metrics.alignment import scores
from pyromt.metrics.bootstrap import Difference, paired_difference

Split = Literal["dev", "test"]


class Task(NamedTuple):
    train: Sequence[list[str]]
    scored: Sequence[list[str]]
    sure: frozenset[Link]
    possible: frozenset[Link]

    @property
    def text(self) -> list[list[str]]:
        """The scored pairs go last."""
        return [[*train, *scored] for train, scored in zip(self.train, self.scored, strict=True)]

    def scores(self, links: Listed) -> dict[str, float]:
        return scores(Links.of(links).sure, self.sure, self.possible)

    def counts(self, links: Listed) -> np.ndarray:
        """AER's numerator and denominator for each sentence."""
        counts = np.zeros((len(links), 2))
        for link in self.sure:
            counts[link.sentence, 1] += 1
        for n, own in enumerate(links):
            for link in (Link(n, *each) for each in own):
                counts[n] += (link in self.sure) + (link in self.possible), 1
        return counts


def aer_difference(systems: Sequence[np.ndarray], baselines: Sequence[np.ndarray]) -> Difference:
    """Of the mean AER over tasks, from each task's `counts`."""

    def stacked(counts: Sequence[np.ndarray]) -> np.ndarray:
        return np.vstack([np.kron(np.eye(len(counts))[n], own) for n, own in enumerate(counts)])

    def mean_aer(sums: np.ndarray) -> float:
        return 100 - 100 * float(np.mean(sums[::2] / sums[1::2]))

    return paired_difference(mean_aer, stacked(systems), stacked(baselines))


def hansards(folder: Path, split: Split = "test", pairs: int | None = None) -> Task:
    train = read_aligned([folder / f"hansards.36.2.{language}.gz" for language in "ef"])
    scored = read_aligned([folder / f"{split}.{language}" for language in "ef"])
    gold = read_links(folder / f"{split}.wa.nonullalign")
    return Task([side[:pairs] for side in train], scored, *map(_from_1, (gold.sure, gold.possible)))


def xl_wa(folder: Path, split: Split = "test") -> Task:
    """The text of the other two splits is the training text."""
    rows = {
        name: [line.split("\t") for line in read_lines(folder / f"{name}.tsv")]
        for name in ("train", "dev", "test")
    }
    scored = rows.pop(split)
    links = frozenset(
        Link(n, *map(int, link.split("-")))
        for n, row in enumerate(scored)
        for link in row[2].split()
    )
    train = [[row[side] for part in rows.values() for row in part] for side in (0, 1)]
    return Task(train, [[row[side] for row in scored] for side in (0, 1)], links, links)


def romanian(folder: Path) -> Task:
    train = read_aligned([folder / f"newspapers.{language}.gz" for language in "re"], "cp1252")
    links = _from_1(read_links(folder / "roen.gold").sure)
    return Task(train, read_pairs([folder / "roen.src-tgt"]), links, links)


def toy() -> Task:
    scored = toy_pairs(1000, seed=2)
    links = Links.of(scored.links).sure
    return Task(toy_pairs(50_000)[:2], scored[:2], links, links)


def _from_1(links: Iterable[Link]) -> frozenset[Link]:
    return frozenset(Link(n, i - 1, j - 1) for n, i, j in links)
