"""What a report asks of a run: its curves, its output under each rule, and its distribution."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pyromt.data.symbols import FIRST_OUTPUT
from pyromt.data.text import Cleaned, File
from pyromt.decode.mbr import mbr
from pyromt.messages import log, quietly
from pyromt.report_options import Reporting
from pyromt.systems.language import LanguageModel
from pyromt.systems.translator import Translator
from pyromt.train.run import Run, load

from ..criticism.comparison import some
from ..sampling import Spread, oracle, sentence_meteor, spread
from .texts import Texts

_LINES_TO_RANK_WORDS = 100_000


class Oracle(NamedTuple):
    """Mean sentence METEOR."""

    best_of: np.ndarray
    beam: float
    mbr: float


class Codes(NamedTuple):
    values: np.ndarray
    lengths: np.ndarray


class WordRanks(NamedTuple):
    """Both for each piece, from the most frequent in training to the least."""

    softmax: np.ndarray
    frequency: np.ndarray


class RunStudy:
    def __init__(self, name: str, folder: Path, settings: Reporting) -> None:
        self.name, self.folder, self.settings, run = name, folder, settings, Run(folder)
        self.description = run.description()
        own_model = None if self.description["model"] else settings.model
        self.system: Any = load(folder, own_model, device=settings.device)
        self.records = run.metrics() if "training" in self.description else []
        self.translates = isinstance(self.system, Translator)
        writes = isinstance(self.system, LanguageModel)
        self.rules = ("beam", "sample", "MBR") if self.translates else ("sample",) * writes
        self.outputs: dict[str, list[str]] = {}
        self.cut_off: float | None = None
        self.spread: Spread | None = None
        self.oracle: Oracle | None = None
        self.codes: Codes | None = None
        self.word_ranks: WordRanks | None = None

    def label(self, rule: str) -> str:
        return f"{self.name} {rule}"

    def best_validation(self) -> dict[str, Any]:
        """Of the weights that are loaded."""
        name, sign = self.system.criterion
        valid = [record for record in self.records if np.isfinite(record.get(name, np.nan))]
        return max(reversed(valid), key=lambda record: sign * record[name], default={})

    def examine(self, texts: Texts) -> None:
        log.info(f"Sampling from {self.folder} for {len(texts.references):,} lines")
        sides = [texts.sources, texts.references] if self.translates else [texts.references]
        sides = self._within_reach(sides)
        with quietly():  # its warnings would number lines of our own making
            if self.translates:
                self._decode(texts)
            else:
                self.outputs["sample"] = self.system.sample(
                    len(texts.references), seed=self.settings.seed
                )
            if sides[0] and self.translates:
                deep = some(sides[0], self.settings.deep_lines)
                self.spread = spread(
                    self.system, deep, self.settings.deep_samples, self.settings.seed
                )
                self.word_ranks = self._word_ranks(texts.train, sides)
            if sides[0] and hasattr(self.system, "codes"):
                lengths = self.system.vocabulary.encode_all(sides[-1]).lengths - 1
                self.codes = Codes(np.asarray(self.system.codes(*sides)), lengths)

    def _decode(self, texts: Texts) -> None:
        found = [
            *self.system.candidates(
                texts.sources, samples=self.settings.samples, seed=self.settings.seed
            )
        ]
        samples = [Cleaned(each.text for each in own) for own in found]
        beam, chosen = self.system.translate(texts.sources), [*map(mbr, samples)]
        self.outputs = {"beam": beam, "sample": [own[0] for own in samples], "MBR": chosen}
        self.cut_off = 100 * float(np.mean([[each.cut_off for each in own] for own in found]))
        decided = sentence_meteor([*zip(beam, chosen, strict=True)], texts.references).mean(0)
        self.oracle = Oracle(oracle(sentence_meteor(samples, texts.references)), *decided.tolist())

    def _within_reach(self, sides: list[list[str]]) -> list[list[str]]:
        """The lines that the system takes whole."""
        lengths = np.array([self.system.vocabulary.encode_all(side).lengths for side in sides])
        whole = ((lengths > 1) & (lengths <= self.system.settings.max_length)).all(0)
        return [[side[row] for row in np.flatnonzero(whole)] for side in sides]

    def _word_ranks(self, train: list[str], sides: list[list[str]]) -> WordRanks:
        vocabulary = self.system.vocabulary
        ids = vocabulary.encode_all(some(train, _LINES_TO_RANK_WORDS)).ids
        counts = np.bincount(ids, minlength=len(vocabulary))[FIRST_OUTPUT:]
        order = np.argsort(-counts, kind="stable")
        return WordRanks(
            self.system.mean_softmax(*sides)[FIRST_OUTPUT:][order], counts[order] / counts.sum()
        )


def studies_of(runs: Sequence[File], settings: Reporting) -> list[RunStudy]:
    """Each goes by its folder's name, or by its path if two names are the same."""
    folders = [*dict.fromkeys(map(Path, runs))]
    names = [folder.resolve().name for folder in folders]
    if len({*names}) < len(names):
        names = [*map(str, folders)]
    return [RunStudy(*named, settings) for named in zip(names, folders, strict=True)]
