"""Linking the user's words, for any system that gives the probability of each link."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch

from pyromt.data.chunks import Chunk, Sentences, chunks
from pyromt.data.links import holds_links
from pyromt.data.pairs import MAX_WORDS, words_of
from pyromt.data.text import Cleaned, File, check_aligned, read_aligned
from pyromt.decode.links import Grid, Posteriors
from pyromt.decode.options import Linking, Method
from pyromt.errors import Diverged, UserError, name_lines
from pyromt.hardware import side_by_side
from pyromt.messages import log
from pyromt.metrics.alignment import GoldLayout, aer
from pyromt.settings import Count, check, flag
from pyromt.systems.system import Metrics, System
from pyromt.systems.text import perplexity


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
    limit: ClassVar[str] = f"the limit of {MAX_WORDS:,} words a side"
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
        return self._align_all(self._chunks(sources, targets, "not linked"), work)

    def score(
        self, sources: Iterable[str], targets: Iterable[str], samples: int = 64
    ) -> list[float]:
        """log p(target | source, the target's length) in nats, by `samples` draws if need be."""
        check("samples", samples, Count)
        scores = []
        with self.predicting():
            scorer = self.scorer(samples)
            for chunk in self._chunks(sources, targets, "scored -inf"):
                found = {}
                for rows in chunk.batches:
                    found.update(zip(rows, scorer(*chunk.take(rows)), strict=True))
                if not all(map(math.isfinite, found.values())):
                    raise Diverged
                scores += [found.get(row, -math.inf) for row in range(len(chunk.sources))]
        return scores

    def evaluate(
        self,
        *sides: Sequence[str],
        gold: Any = None,
        encoding: str = "utf-8",
        latent_samples: int = 64,
        **options: Any,
    ) -> Metrics:
        """`evaluate_text`, and with `gold` (a file or lists) the AER of its links."""
        if len(sides) < 2:
            raise UserError("An aligner is evaluated on a source, a target and any gold links.")
        sides = tuple(map(Cleaned.of, sides))
        layout, linking = (
            {name: options.pop(name) for name in kind.names() & options.keys()}
            for kind in (GoldLayout, Linking)
        )
        metrics = {}
        if gold is not None:
            found = list(self.alignments(*sides[:2], **linking))
            shapes = [each.probabilities.shape for each in found]
            metrics = aer([each.links for each in found], gold, encoding, shapes, **layout)
        return metrics | self.evaluate_text(*sides, latent_samples=latent_samples, **options)

    def evaluate_text(self, *sides: Sequence[str], latent_samples: int, **options: Any) -> Metrics:
        """NLL a target word."""
        if len(sides) > 2 or options:
            unwanted = flag(min(options)) if options else "further reference"
            raise UserError(f"{type(self).__name__} does not translate, so it takes no {unwanted}.")
        sources, targets, *_ = map(Cleaned.of, sides)
        scores = np.array(self.score(sources, targets, latent_samples))
        words, scored = np.array([len(words_of(line)) for line in targets]), np.isfinite(scores)
        if not scored.any():
            raise UserError("No pair is usable: each has a blank or overlong side.")
        nll = float(-scores[scored].sum() / words[scored].sum())
        return {"nll": nll, "perplexity": perplexity(nll)}

    def evaluate_files(self, *files: File, encoding: str = "utf-8", **options: Any) -> Metrics:
        """Source, target, and last any gold links."""
        gold = files[-1] if len(files) > 2 else None
        if gold and hasattr(self, "translate") and not holds_links(gold, encoding):
            gold = None
        sides = read_aligned(files[:-1] if gold else files, encoding)
        return self.evaluate(*sides, gold=gold, encoding=encoding, **options)

    def validate(self, *sides: Sequence[str]) -> Metrics:
        return self.evaluate(*sides, latent_samples=4)

    def linker(self) -> Callable[[Sentences, Sentences], Posteriors]:
        """A function of a batch, for the weights as they are now. Threads may share it."""
        raise NotImplementedError

    def scorer(self, samples: int) -> Callable[[Sentences, Sentences], list[float]]:
        raise NotImplementedError

    def too_long(self, line: str) -> bool:
        """Asked only of a line of over MAX_WORDS characters."""
        return len(words_of(line)) > MAX_WORDS

    def _chunks(self, sources: Iterable[str], targets: Iterable[str], fate: str) -> Iterator[Chunk]:
        """Checks the text at once, and says which pairs are left out."""
        sides = [Cleaned.of(side) for side in (sources, targets)]
        check_aligned(sides, ["the source", "the target"])
        blank, long = [], []
        for number, (x, y) in enumerate(zip(*sides, strict=True), 1):
            if not (x and y):
                blank += [number] * bool(x or y)
            elif (len(x) > MAX_WORDS and self.too_long(x)) or (
                len(y) > MAX_WORDS and self.too_long(y)
            ):
                long.append(number)
        for numbers, fault in ((blank, "One side is blank"), (long, f"Past {self.limit}")):
            if numbers:
                log.warning(f"{fault}, so {fate}: {name_lines(numbers, max(10, len(long)))}.")
        return chunks(sides[0], sides[1], set(long), self.batch_cells)

    def _align_all(
        self, text: Iterator[Chunk], work: Callable[[Sentences, Sentences], list[Alignment]]
    ) -> Iterator[Alignment]:
        for chunk in text:
            with self.predicting("float32"):
                jobs = [chunk.take(rows) for rows in chunk.batches]
                results = side_by_side(lambda job: work(*job), jobs, self.device)
            found = dict(zip(chain(*chunk.batches), chain(*results), strict=True))
            for row, (x, y) in enumerate(zip(chunk.sources, chunk.targets, strict=True)):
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
