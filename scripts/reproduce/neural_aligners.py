"""ibm1, and bitvector with each estimator and each prior, on Hansards and on the toy task."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import gold
import tyro
from tables import Row, Tables, print_rows, write

import pyromt
from pyromt.systems.aligner import Aligner

DEFAULT = "bitvector, self-critic"
# A gate that is barely open does little, so more of them are expected.
ESTIMATORS = {"reinforce": {}, "baseline": {}, "ppo": {}, "hardkuma": {"links": 3.0}}
TOY = {"links": 2.0, "tension": 8.0}


@dataclass
class Aligners(Tables):
    hansards: Path
    """The English-French data of the HLT-NAACL 2003 shared task."""
    minutes: float = 6
    """For each row on Hansards. The toy task gets a sixth as long."""

    def print_tables(self) -> None:
        task, hmm = gold.hansards(self.hansards), self.out / "hmm"
        if not hmm.exists():
            pyromt.alignments(*task.train, out=hmm)
        priors = {"constant": {}, "length": {}, "hmm": {"hmm": hmm}}
        rows = [
            Row(DEFAULT, "bitvector"),
            Row("ibm1", "ibm1", {}, DEFAULT),
            *(
                Row(f"bitvector, {name}", "bitvector", {"estimator": name} | own, DEFAULT)
                for name, own in ESTIMATORS.items()
            ),
            *(
                Row(f"bitvector, {prior} prior", "bitvector", {"prior": prior} | own, DEFAULT)
                for prior, own in priors.items()
            ),
        ]
        self._print_table("hansards", task, rows, self.minutes)
        rows = [
            Row("bitvector, tuned", "bitvector", TOY),
            Row("bitvector", "bitvector", {}, "bitvector, tuned"),
            Row("ibm1", "ibm1", {}, "bitvector, tuned"),
        ]
        self._print_table("toy", gold.toy(), rows, self.minutes / 6)

    def _print_table(self, title: str, task: gold.Task, rows: list[Row], minutes: float) -> None:
        train, test = write(task.train, self.out / title / "train"), partial(_links, task.scored)
        results, lines = self.results(title, rows, test, train=train, minutes=minutes), []
        counts = {name: task.counts(result["links"]) for name, result in results.items()}
        for row in rows:
            scores = [f"{x:.1f}" for x in task.scores(results[row.name]["links"]).values()]
            gap = row.baseline and gold.aer_difference([counts[row.name]], [counts[row.baseline]])
            lines.append([row.name, f"{results[row.name]['steps']:,}", *scores, gap or ""])
        print_rows(["System", "Steps", "AER", "Precision", "Recall", "Against the first"], lines)


def _links(sides: Sequence[list[str]], system: Aligner) -> dict[str, Any]:
    return {"links": system.align(*sides)}


if __name__ == "__main__":
    tyro.cli(Aligners, description=__doc__).print_tables()
