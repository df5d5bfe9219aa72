"""Sentence VAEs beside the language model with their decoder, at equal steps on Penn Treebank."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tyro
from tables import Row, Tables, perplexity, print_rows

from pyromt.data.text import read_lines
from pyromt.metrics.bootstrap import paired_difference

STEPS = 2000
BUDGET: dict[str, Any] = {"steps": STEPS, "validate_every": STEPS, "dropout": 0.1}
VARIANTS: dict[str, dict[str, Any]] = {
    "unconstrained": {"min_rate": 0},
    "free bits 5": {"free_bits": 5},
    "minimum rate 5": {},
    "minimum rate 5, mog": {"prior": "mog"},
    "minimum rate 5, vamp": {"prior": "vamp"},
    "weak, bow": {"weak": "bow"},
    "weak, nonar": {"weak": "nonar"},
    "weak, both": {"weak": "both"},
}
ROWS = [Row("lm", "lm"), *(Row(name, "sentence_vae", own, "lm") for name, own in VARIANTS.items())]
COLUMNS = {
    "elbo_word_perplexity": "ELBO's perplexity",
    "distortion": "Distortion",
    "kl": "Rate",
    "information": "I(z;x)",
    "active_units": "Active units",
    "prior_components": "Components in use",
}


@dataclass(kw_only=True)
class Treebank(Tables):
    ptb: Path
    """Mikolov's Penn Treebank: a folder with ptb.train.txt.gz, ptb.valid.txt and ptb.test.txt."""
    samples: int = 128
    """Importance samples for each test sentence."""

    def lines(self, split: str) -> list[str]:
        """The text is in lower case, so UNK can stand for <unk>, which BPE would take apart."""
        file = self.ptb / f"ptb.{split}.txt{'.gz' * (split == 'train')}"
        return [line.replace("<unk>", "UNK") for line in read_lines(file)]

    def fitted(self, rows: list[Row]) -> dict[str, dict[str, Any]]:
        files = {s: self.write(f"ptb.{s}", zip(self.lines(s))) for s in ("train", "valid")}
        return self.results("sentence-vae", rows, self._test, **files, **BUDGET)

    def print_table(self) -> None:
        results, lines = self.fitted(ROWS), []
        words = [len(line.split()) + 1 for line in self.lines("test")]
        counts = {name: np.stack([each["scores"], words], 1) for name, each in results.items()}
        for row in ROWS:
            result, own = results[row.name], counts[row.name]
            change = row.baseline and paired_difference(perplexity, own, counts[row.baseline])
            latent = [f"{round(result[key], 1):g}" if key in result else "" for key in COLUMNS]
            lines.append([row.name, f"{perplexity(own.sum(0)):.1f}", change or "", *latent])
        print_rows(["System", "Perplexity", "Change (95% interval)", *COLUMNS.values()], lines)

    def _test(self, system: Any) -> dict[str, Any]:
        lines = self.lines("test")
        return system.validate(lines) | {"scores": system.score(lines, samples=self.samples)}


if __name__ == "__main__":
    tyro.cli(Treebank, description=__doc__).print_table()
