"""Label smoothing and its four alternatives, under three decision rules, on Swahili-English."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tyro
from tables import Row, Tables, print_rows

import pyromt
from pyromt.data.text import read_lines
from pyromt.metrics.bootstrap import chrf_difference
from pyromt.metrics.translation import bleu_and_chrf

STEPS, SAMPLES = 1500, 30
BUDGET: dict[str, Any] = {"steps": STEPS, "validate_every": STEPS, "vocabulary_size": 4000}
BUDGET |= {"width": 128, "dropout": 0.1, "learning_rate": 1e-2, "warmup": 100}
ROWS = [
    Row("likelihood", "rnn", {"label_smoothing": 0}),
    Row("label smoothing", "rnn", {}, "likelihood"),
    *(
        Row(distance, "rnn", {"softmax_constraint": distance}, "likelihood")
        for distance in ("ms", "ms-b", "mm", "mmd")
    ),
]
RULES = ("Beam", "One sample", "MBR")


@dataclass(kw_only=True)
class Smoothing(Tables):
    mafand: Path
    """A folder with MAFAND-MT's train.swa.gz, dev.swa and test.swa, and the same for .en."""

    def files(self, split: str) -> list[Path]:
        packed = ".gz" * (split == "train")
        return [self.mafand / f"{split}.{language}{packed}" for language in ("swa", "en")]

    def fitted(self, rows: list[Row]) -> dict[str, dict[str, Any]]:
        files = {"train": self.files("train"), "valid": self.files("dev")}
        return self.results("smoothing", rows, self._test, **files, **BUDGET)

    def print_table(self) -> None:
        results, references = self.fitted(ROWS), list(read_lines(self.files("test")[1]))

        def cell(row: Row, rule: str) -> str:
            own = results[row.name][rule]
            if row.baseline:
                return str(chrf_difference(own, results[row.baseline][rule], references))
            return f"{bleu_and_chrf(own, [references])['chrf']:.1f}"

        lines = [[row.name, *(cell(row, rule) for rule in RULES)] for row in ROWS]
        print_rows(["Training", *RULES], lines)

    def _test(self, system: Any) -> dict[str, Any]:
        sources = list(read_lines(self.files("test")[0]))
        drawn = system.translate(sources, samples=SAMPLES, seed=1)
        chosen = [pyromt.mbr(drawn[at : at + SAMPLES]) for at in range(0, len(drawn), SAMPLES)]
        return dict(zip(RULES, (system.translate(sources), drawn[::SAMPLES], chosen), strict=True))


if __name__ == "__main__":
    tyro.cli(Smoothing, description=__doc__).print_table()
