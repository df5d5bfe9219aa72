"""Rationales on the Stanford Sentiment Treebank, beside the classifier that reads everything."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tyro
from tables import Row, Tables, print_rows

from pyromt.data.labelled import read_labelled
from pyromt.data.text import read_lines
from pyromt.metrics.bootstrap import mean_difference

BUDGET: dict[str, Any] = {"steps": 700, "validate_every": 100}
VARIANTS: dict[str, dict[str, Any]] = {
    "hardkuma": {},
    "hardkuma, dependent": {"dependent": True},
    "hardkuma, beta-bernoulli": {"prior": "beta-bernoulli"},
    "bernoulli, REINFORCE": {"gates": "bernoulli"},
}
ROWS = [Row("everything", "rationale", {"gates": "none"})]
ROWS += [Row(name, "rationale", own, "everything") for name, own in VARIANTS.items()]
COLUMNS = {"selected": "Selected", "sentiment_kept": "Sentiment words", "neutral_kept": "Neutral"}


@dataclass(kw_only=True)
class Sentiment(Tables):
    sst: Path
    """A folder with the trees train.txt.gz and dev.txt. Every eighth training tree validates."""

    def print_table(self) -> None:
        trees = [*read_lines(self.sst / "train.txt.gz")]
        splits = {"valid": trees[7::8], "train": [t for n, t in enumerate(trees) if n % 8 != 7]}
        files = {name: self.write(f"sst.{name}", zip(lines)) for name, lines in splits.items()}
        results, lines = self.results("rationales", ROWS, self._test, **files, **BUDGET), []
        rights = {name: 100 * np.array(result["right"]) for name, result in results.items()}
        for row in ROWS:
            own, result = rights[row.name], results[row.name]
            change = mean_difference(own, rights[row.baseline]) if row.baseline else ""
            shares = (f"{result[key]:.1f}" for key in COLUMNS)
            lines.append([row.name, f"{result['accuracy']:.1f}", change, *shares])
        print_rows(["Gates", "Accuracy", "Change (95% interval)", *COLUMNS.values()], lines)

    def _test(self, system: Any) -> dict[str, Any]:
        labels, texts, _ = zip(*read_labelled(self.sst / "dev.txt"), strict=True)
        right = [p.label == label for p, label in zip(system.classify(texts), labels, strict=True)]
        return system.evaluate_files(self.sst / "dev.txt") | {"right": right}


if __name__ == "__main__":
    tyro.cli(Sentiment, description=__doc__).print_table()
