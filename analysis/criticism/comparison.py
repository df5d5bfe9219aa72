"""From lines of text to a fitted model of each statistic."""

import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any, Literal

import numpy as np

from pyromt.data.text import Cleaned, check_aligned
from pyromt.data.vocabulary import Vocabulary
from pyromt.errors import UserError
from pyromt.messages import log
from pyromt.metrics.translation import fitting_tokeniser
from pyromt.report_options import Criticism

from .effects import Effect, interval
from .fits import Fit
from .inference import infer
from .lengths import PublishedLengths, SplineLengths, length_histograms
from .ngrams import Scorer
from .words import share_known

REFERENCES, TRAINING = "references", "training"
MOST_LINES, MOST_SYSTEMS = 10_000, 50
REACH = {"bigram": 1, "skip_bigram": 256}
_LINES_FOR_PIECES = 100_000
_SAME_LANGUAGE = 0.3


@dataclass(frozen=True)
class Comparison:
    """`comparison["length"]` is an ArviZ object, as are "unigram", "bigram" and "skip_bigram"."""

    fits: dict[str, Fit]
    effects: list[Effect]
    unit: Literal["words", "characters"]
    lines: int
    training_lines: int
    warnings: list[str]

    def __getitem__(self, statistic: str) -> Any:
        return self.fits[statistic].data

    @property
    def findings(self) -> list[Effect]:
        return [effect for effect in self.effects if effect.finding]


def compare(
    train: Iterable[str],
    references: Iterable[str],
    systems: Mapping[str, Iterable[str]],
    **options: Any,
) -> Comparison:
    """Compares each system's lines with the references'. `options` are those of `Criticism`."""
    return Critic(train, **options).compare(references, systems)


class Critic:
    """Keeps what it learns of one training text, for any number of comparisons."""

    def __init__(self, train: Iterable[str], **options: Any) -> None:
        self.settings = Criticism.of(options)
        self.train = [line for line in Cleaned.of(train) if line.strip()]
        if not self.train:
            raise UserError("The training text has only blank lines.")
        self._training_lengths = cache(partial(_lengths, self.train))

    def compare(
        self, references: Iterable[str], systems: Mapping[str, Iterable[str]]
    ) -> Comparison:
        texts, method = _test_texts(references, systems), self.settings.method
        names, kind = [REFERENCES, *systems], self.settings.length_model
        unit = "words" if fitting_tokeniser(texts[0]) == "13a" else "characters"
        lengths = [*(_lengths(text, unit) for text in texts), self._training_lengths(unit)]
        histograms = length_histograms(lengths)
        model = (SplineLengths if kind == "spline" else PublishedLengths)(histograms)
        fits = {"length": Fit("length", [*names, TRAINING], model, infer(model, method))}

        # A repeated line counts once, so it reads neither as agreement nor as more evidence.
        repeats = np.array([_repeats(text) for text in texts])
        distinct = np.where(repeats, "", np.array(texts, object))
        encoded = [self._vocabulary.encode_all(text) for text in distinct]
        for statistic, scorer in self._scorers.items():
            tilted = scorer.model(encoded)
            fits[statistic] = Fit(statistic, names, tilted, infer(tilted, method), scorer.posterior)

        effects = [effect for fit in fits.values() for effect in fit.effects()]
        for name, more in zip(systems, 100.0 * repeats[1:] - 100.0 * repeats[0], strict=True):
            # With one more line that differs, so that seeing no duplicate is not certainty.
            spread = ((more.var(ddof=1) + 100**2 / len(more)) / len(more)) ** 0.5
            ends = interval(more.mean(), spread, len(more))
            effects.append(Effect.of(name, "repeats", ends.clip(-100, 100)))
        warnings = []
        if (known := share_known(texts[0], some(self.train, 10_000), unit)) < _SAME_LANGUAGE:
            warnings.append(
                f"Only {known:.0%} of the references' {unit} were found in the training text, so "
                "its n-grams say little. --train should be in the references' language."
            )
            log.warning(warnings[0])
        return Comparison(fits, effects, unit, len(texts[0]), len(self.train), warnings)

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary.learn(some(self.train, _LINES_FOR_PIECES), self.settings.vocabulary_size)

    @cached_property
    def _scorers(self) -> dict[str, Scorer]:
        train = self._vocabulary.encode_all([*dict.fromkeys(self.train)])
        method = self.settings.method
        unigram = Scorer.of_pieces(train, len(self._vocabulary), method)
        pairs = {name: unigram.of_pairs(train, reach, method) for name, reach in REACH.items()}
        return {"unigram": unigram, **pairs}


def check_names(names: Sequence[str]) -> None:
    if not 1 <= len(names) <= MOST_SYSTEMS:
        raise UserError(f"A comparison takes from 1 to {MOST_SYSTEMS} systems, not {len(names)}.")
    for number, name in enumerate(names):
        if not name.strip() or not name.isprintable():
            raise UserError(f"A system's name must be printable text, not {name!r}.")
        if name in (REFERENCES, TRAINING, *names[:number]):
            raise UserError(f"Two texts would be called {name!r}. Give the system another name.")


def rows_to_compare(references: Sequence[str], most: int = MOST_LINES) -> list[int]:
    rows = some([row for row, line in enumerate(references) if line.strip()], most)
    if len(rows) < 2:
        raise UserError("A comparison needs at least two references that are not blank.")
    return rows


def _test_texts(references: Iterable[str], systems: Mapping[str, Iterable[str]]) -> list[list[str]]:
    """The lines that have a reference. A system's blank line there is an output of length 0."""
    check_names([*systems])
    texts = [Cleaned.of(text) for text in (references, *systems.values())]
    check_aligned(texts, ["the reference", *systems])
    rows = rows_to_compare(texts[0])
    return [[" ".join(text[row].split()) for row in rows] for text in texts]


def some(items: list[Any], most: int) -> list[Any]:
    """At most so many, at random but repeatably, in their order."""
    if len(items) <= most:
        return items
    return [items[row] for row in sorted(random.Random(0).sample(range(len(items)), most))]


def _lengths(lines: Sequence[str], unit: str) -> np.ndarray:
    words = map(str.split, lines)
    return np.array([len(each if unit == "words" else "".join(each)) for each in words])


def _repeats(lines: Sequence[str]) -> list[bool]:
    """Whether each line has the words of an earlier one, in any order."""
    first = {"": len(lines)}  # a blank repeats nothing
    return [first.setdefault(" ".join(sorted(line.split())), n) < n for n, line in enumerate(lines)]
