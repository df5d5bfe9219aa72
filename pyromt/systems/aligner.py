"""Linking the user's words, for any system that gives the probability of each link."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
import torch

from pyromt.data.batch import Indices, group_by_length
from pyromt.data.pairs import MAX_WORDS, words_of
from pyromt.data.text import Cleaned, File, check_aligned, read_aligned
from pyromt.decode.links import Grid, Posteriors
from pyromt.decode.options import Linking, Method
from pyromt.errors import Diverged, UserError, name_lines
from pyromt.hardware import side_by_side
from pyromt.messages import log
from pyromt.metrics.alignment import GoldLayout, aer
from pyromt.settings import Count, check
from pyromt.systems.system import Metrics, System

T = TypeVar("T")
Sentences = Sequence[list[str]]

_CELLS_AT_ONCE = 2**23


class Alignment(NamedTuple):
    source: list[str]
    target: list[str]
    links: list[tuple[int, int]]
    """Positions from 0, source first."""
    probabilities: Grid
    """Of every possible link, as [source words, target words]."""

    @property
    def score(self) -> float:
        """The expected share of both sides' words that have a link. Low for a bad pair."""
        if not self.probabilities.size:
            return 0.0
        linked = sum(self.probabilities.sum(axis).clip(max=1).sum() for axis in (0, 1))
        return float(linked) / sum(self.probabilities.shape)

    def __str__(self) -> str:
        return " ".join([f"{i}-{j}" for i, j in self.links])

    def with_probabilities(self) -> str:
        return " ".join([f"{i}-{j}:{self.probabilities.item(i, j):.3f}" for i, j in self.links])


class Aligner(System):
    methods: ClassVar[tuple[Method, ...]] = ("threshold",)
    """The ways in which it can choose links, the default first."""
    threshold: ClassVar[float] = 0.5
    batch_cells: ClassVar[int] = 2**16
    """Pairs of words in a batch to align or score."""

    def align(
        self, sources: Iterable[str], targets: Iterable[str], **options: Any
    ) -> list[list[tuple[int, int]]]:
        """Each pair's links. `options` are the fields of `Linking`."""
        return [each.links for each in self.alignments(sources, targets, **options)]

    def alignments(
        self, sources: Iterable[str], targets: Iterable[str], **options: Any
    ) -> Iterator[Alignment]:
        """Each pair's words, links and link probabilities."""
        linking = Linking.of(options)
        method = linking.method or self.methods[0]
        if method not in self.methods:
            name, choices = type(self).__name__, " or ".join(self.methods)
            raise UserError(f"{name} has no --method {method}. Use {choices}.")
        threshold = self.threshold if linking.threshold is None else linking.threshold
        with self.predicting():
            work = partial(_align_batch, self.linker(), method, threshold)
        return self._align_all(_checked(sources, targets), work)

    def score(
        self, sources: Iterable[str], targets: Iterable[str], samples: int = 64
    ) -> list[float]:
        """log p(target | source, the target's length) in nats, by `samples` draws if need be."""
        check("samples", samples, Count)
        sides, scores = _checked(sources, targets), []
        if long := _too_long(*sides):
            raise UserError(f"Past the limit of {MAX_WORDS:,} words a side: {name_lines(long)}.")
        with self.predicting():
            scorer = self.scorer(samples)
            for chunk in _chunks(*sides):
                found = {}
                for rows in self._batches(*chunk):
                    found.update(zip(rows.tolist(), scorer(*_take(chunk, rows)), strict=True))
                scores += [found.get(row, 0.0) for row in range(len(chunk[0]))]
        if not np.isfinite(scores).all():
            raise Diverged
        return scores

    def evaluate(
        self,
        *sides: Sequence[str],
        gold: Any = None,
        encoding: str = "utf-8",
        latent_samples: int = 64,
        **options: Any,
    ) -> Metrics:
        """NLL a target word, and with `gold` links (a file or lists) AER, precision and recall."""
        if len(sides) != 2:
            raise UserError("An aligner is evaluated on a source, a target and any gold links.")
        layout = {name: options.pop(name) for name in GoldLayout.names() & options.keys()}
        Linking.of(options)
        sides = _checked(*sides)
        metrics = (
            {} if gold is None else aer(self.align(*sides, **options), gold, encoding, **layout)
        )
        words = max(1, sum(len(words_of(line)) for line in sides[1]))
        nll = -math.fsum(self.score(*sides, samples=latent_samples)) / words
        return metrics | {"nll": nll, "perplexity": math.exp(min(nll, 700))}

    def evaluate_files(self, *files: File, encoding: str = "utf-8", **options: Any) -> Metrics:
        """Source, target and, if there is a third, gold links."""
        gold = files[2] if len(files) == 3 else None
        sides = read_aligned(files[:2] if gold else files, encoding)
        return self.evaluate(*sides, gold=gold, encoding=encoding, **options)

    def validate(self, *sides: Sequence[str]) -> Metrics:
        return self.evaluate(*sides, latent_samples=4)

    def linker(self) -> Callable[[Sentences, Sentences], Posteriors]:
        """A function of a batch, for the weights as they are now. Threads may share it."""
        raise NotImplementedError

    def scorer(self, samples: int) -> Callable[[Sentences, Sentences], list[float]]:
        raise NotImplementedError

    def _batches(self, sources: Sentences, targets: Sentences) -> list[Indices]:
        """Of the pairs that have a target and are within the limit."""
        lengths = np.array([list(map(len, side)) for side in (sources, targets)])
        usable = np.flatnonzero((lengths[1] > 0) & (lengths.max(0) <= MAX_WORDS))
        return group_by_length(lengths.max(0) ** 2, self.batch_cells, usable)

    def _align_all(
        self, sides: tuple[list[str], ...], work: Callable[[Sentences, Sentences], list[Alignment]]
    ) -> Iterator[Alignment]:
        if long := _too_long(*sides):
            where = name_lines(long, most=len(long))
            log.warning(f"Past the limit of {MAX_WORDS:,} words a side, so not linked: {where}.")
        for chunk in _chunks(*sides):
            batches, found = self._batches(*chunk), {}
            with self.predicting("float32"):
                jobs = [_take(chunk, rows) for rows in batches]
                results = side_by_side(lambda job: work(*job), jobs, self.device)
            for rows, result in zip(batches, results, strict=True):
                found.update(zip(rows.tolist(), result, strict=True))
            for row, (x, y) in enumerate(zip(*chunk, strict=True)):
                yield found.get(row) or Alignment(
                    x, y, [], np.broadcast_to(np.float32(0), (len(x), len(y)))
                )


def _align_batch(
    linker: Callable[[Sentences, Sentences], Posteriors],
    method: Method,
    threshold: float,
    sources: Sentences,
    targets: Sentences,
) -> list[Alignment]:
    with torch.no_grad():
        posteriors = linker(sources, targets)
    grids = posteriors.behind(method)
    if not np.isfinite(grids.sum()):
        raise Diverged
    chosen = posteriors.choose(method, threshold)
    pairs, *positions = np.unravel_index(np.flatnonzero(chosen), chosen.shape)
    links = list(zip(*(side.tolist() for side in positions), strict=True))
    bounds = pairwise(pairs.searchsorted(np.arange(len(chosen) + 1)).tolist())
    return [
        Alignment(x, y, links[start:end], grid[: len(x), : len(y)].copy())
        for x, y, (start, end), grid in zip(sources, targets, bounds, grids, strict=True)
    ]


def _checked(*sides: Iterable[str]) -> tuple[list[str], ...]:
    cleaned = tuple(Cleaned.of(side) for side in sides)
    check_aligned(cleaned, ["the source", "the target"])
    return cleaned


def _too_long(sources: list[str], targets: list[str]) -> list[int]:
    return sorted(
        {
            number
            for side in (sources, targets)
            for number, line in enumerate(side, 1)
            if len(line) > MAX_WORDS and len(words_of(line)) > MAX_WORDS
        }
    )


def _chunks(sources: list[str], targets: list[str]) -> Iterator[tuple[Sentences, Sentences]]:
    """Runs of consecutive pairs, as words, whose grids fit in memory together."""
    chunk, cells = ([], []), 0
    for number, (source, target) in enumerate(zip(sources, targets, strict=True), 1):
        chunk[0].append(x := words_of(source))
        chunk[1].append(y := words_of(target))
        cells += (len(x) + 8) * (len(y) + 8)
        if cells > _CELLS_AT_ONCE or number == len(sources):
            yield chunk
            chunk, cells = ([], []), 0


def _take(sides: Sequence[Sequence[T]], rows: Indices) -> list[list[T]]:
    return [[side[row] for row in rows.tolist()] for side in sides]
