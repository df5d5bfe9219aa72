"""`pyromt align` beside eflomal, on every corpus with gold links."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

import gold
import numpy as np
import tyro
from tables import print_rows, write

import pyromt
from pyromt.data.links import Listed
from pyromt.data.pairs import words_of
from pyromt.decode.links import grow

sys.path.append(str(Path(__file__).parents[1] / "bench"))
from peers import environment  # type: ignore

LANGUAGES = ("es", "hu", "it", "nl", "ru", "bg", "da", "pt")


@dataclass
class Comparison:
    hansards: Path
    """The English-French data of the HLT-NAACL 2003 shared task."""
    xl_wa: Path
    """The folder data of github.com/SapienzaNLP/XL-WA."""
    romanian: Path
    """That task's Romanian-English newspaper text and gold links."""
    split: gold.Split = "test"
    """Choose settings on dev, which leaves out bg, da, pt and Romanian."""
    out: Path = Path("runs/tables/eflomal")
    """eflomal's links are kept here, and not made again."""
    peers: Path = Path(".peers")
    """The folder of the peers' environment."""

    def print_table(self) -> None:
        rows, xl_wa = [], []
        for name, task in self._tasks():
            ours = pyromt.align(*task.text)[len(task.train[0]) :]
            # The peer gets the best of its settings, chosen on the very pairs that are scored.
            theirs = dict(self._eflomal(name, task))
            best = min(theirs, key=lambda each: task.scores(theirs[each])["aer"])
            scores = task.scores(ours)
            result = scores["aer"], task.scores(theirs[best])["aer"]
            counts = task.counts(ours), task.counts(theirs[best])
            gap = gold.aer_difference(*([each] for each in counts))
            figures = [f"{x:.1f}" for x in (*scores.values(), result[1])]
            rows.append([name, *figures, best, gap])
            if name.startswith("XL-WA"):
                xl_wa.append((*result, *counts))
        our_errors, their_errors, our_counts, their_counts = zip(*xl_wa, strict=True)
        means = [f"{mean(errors):.1f}" for errors in (our_errors, their_errors)]
        gap = gold.aer_difference(our_counts, their_counts)
        rows.append(["XL-WA, mean", means[0], "", "", means[1], "", gap])
        header = ["Corpus", "AER", "Precision", "Recall", "eflomal", "Its best", "Difference"]
        print_rows(header, rows)

    def _tasks(self) -> Iterator[tuple[str, gold.Task]]:
        yield "Hansards", gold.hansards(self.hansards, self.split)
        yield "Hansards, first 10k", gold.hansards(self.hansards, self.split, 10_000)
        for language in LANGUAGES if self.split == "test" else LANGUAGES[:5]:
            yield f"XL-WA {language}", gold.xl_wa(self.xl_wa / language, self.split)
        if self.split == "test":
            yield "Romanian-English", gold.romanian(self.romanian)

    def _eflomal(self, name: str, task: gold.Task) -> Iterator[tuple[str, Listed]]:
        for unit, prefix in (("words", 0), ("prefixes", 4)):
            saved = self.out / f"{name}, {self.split}, {unit}.json"
            if not saved.exists():
                self.out.mkdir(parents=True, exist_ok=True)
                saved.write_text(json.dumps(self._both_directions(task, prefix)))
            links = json.loads(saved.read_text())
            size = 1 + max(max(link) for side in links for own in side for link in own)
            grids = np.zeros((2, len(links[0]), size, size), bool)
            for grid, side in zip(grids, links, strict=True):
                for pair, own in zip(grid, side, strict=True):
                    pair[tuple(np.array(own, int).reshape(-1, 2).T)] = True
            methods = {"forward": grids[0], "reverse": grids[1], "intersection": grids.all(0)}
            for method, chosen in (
                methods | {"union": grids.any(0), "grown": grow(*grids)}
            ).items():
                yield (
                    f"{unit}, {method}",
                    [[(i, j) for i, j in np.argwhere(pair).tolist()] for pair in chosen],
                )

    def _both_directions(self, task: gold.Task, prefix: int) -> list[list[list[list[int]]]]:
        # eflomal would split words at a no-break space.
        text = (
            (" ".join("_".join(word.split()) or "_" for word in words_of(line)) for line in side)
            for side in task.text
        )
        with tempfile.TemporaryDirectory() as folder:
            x, y = write(text, Path(folder) / "text")
            outputs = [Path(folder) / name for name in ("forward", "reverse")]
            command = [environment.python(self.peers).with_name("eflomal-align"), "-s", x, "-t", y]
            prefixes = [f"--{side}-prefix={prefix}" for side in ("source", "target")]
            subprocess.run([*command, "-f", outputs[0], "-r", outputs[1], *prefixes], check=True)
            scored = (file.read_text().split("\n")[len(task.train[0]) : -1] for file in outputs)
            return [
                [[[*map(int, link.split("-"))] for link in line.split()] for line in lines]
                for lines in scored
            ]


if __name__ == "__main__":
    tyro.cli(Comparison, description=__doc__).print_table()
