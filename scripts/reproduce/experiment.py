"""What the Multi30k tables share: test each row, and compare it with its baseline."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tables import Row, Tables, print_rows

from pyromt.data.text import read_aligned
from pyromt.metrics.bootstrap import bleu_difference
from pyromt.systems.translator import Translator

# What suits ten minutes of training on one core.
SHORT: dict[str, Any] = {"layers": 2, "vocabulary_size": 4000, "dropout": 0.1}
COLUMNS = {
    "nll": "NLL",
    "kl": "KL",
    "information_x": "I(z;x)",
    "information_y": "I(z;y)",
    "decoder_nll": "Own z",
    "shuffled_decoder_nll": "Shuffled z",
}


@dataclass
class Experiment(Tables):
    multi30k: Path
    """The folder data/task1/raw of github.com/multi30k/dataset."""

    def files(self, split: str) -> list[Path]:
        return [self.multi30k / f"{split}.{language}.gz" for language in ("de", "en")]

    def print_table(self, title: str, rows: list[Row], **shared: Any) -> None:
        shared = {"train": self.files("train"), "valid": self.files("val")} | shared
        results = self.results(title, rows, self._test, **shared)
        references, lines = read_aligned(self.files("test_2016_flickr"))[1], []
        for row in rows:
            result, gain = results[row.name], ""
            if row.baseline:
                gain = bleu_difference(result["text"], results[row.baseline]["text"], references)
            scores = [
                f"{result['steps']:,}",
                f"{result['bleu']:.1f}",
                gain,
                f"{result['chrf']:.1f}",
            ]
            collapse = [f"{result[key]:z.3f}" if key in result else "" for key in COLUMNS]
            lines.append([row.name, *scores, *collapse])
        header = ["System", "Steps", "BLEU", "Gain (95% interval)", "chrF", *COLUMNS.values()]
        print_rows(header, lines)

    def _test(self, system: Translator) -> dict[str, Any]:
        sources, references = read_aligned(self.files("test_2016_flickr"))
        return system.evaluate(sources, references) | {"text": system.translate(sources)}


@dataclass(kw_only=True)
class WithDescriptions(Experiment):
    descriptions: Path
    """The folder data/task2/raw of github.com/multi30k/dataset."""

    def described(self, number: int) -> list[Sequence[str]]:
        """A German and an English description of each training image, written independently."""
        files = [self.descriptions / f"train.{number}.{language}.gz" for language in ("de", "en")]
        return list(zip(*read_aligned(files), strict=True))
