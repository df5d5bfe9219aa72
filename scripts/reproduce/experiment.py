"""What the Multi30k tables share: fit each row, test it, and compare it with its baseline."""

import json
import multiprocessing
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

import pyromt
from pyromt.data.text import read_aligned
from pyromt.hardware import keep_freed_memory
from pyromt.metrics.bootstrap import bleu_difference
from pyromt.systems.translator import Translator
from pyromt.train.run import Run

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
class Row:
    name: str
    model: str
    options: dict[str, Any] = field(default_factory=dict)
    baseline: str | None = None
    """The name of the row that this one is compared with."""


@dataclass
class Experiment:
    multi30k: Path
    """The folder data/task1/raw of github.com/multi30k/dataset."""
    out: Path = Path("runs/tables")
    """Runs and results go here. A row whose result is there already is not run again."""
    jobs: int = 1
    """Rows to train at once, sharing the cores."""

    def files(self, split: str) -> list[Path]:
        return [self.multi30k / f"{split}.{language}.gz" for language in ("de", "en")]

    def write(self, name: str, pairs: Iterable[Sequence[str]]) -> list[Path]:
        """Saves German and English training text of the experiment's own making."""
        self.out.mkdir(parents=True, exist_ok=True)
        files = [self.out / f"{name}.{language}" for language in ("de", "en")]
        for file, lines in zip(files, zip(*pairs, strict=True), strict=True):
            file.write_bytes("".join(f"{line}\n" for line in lines).encode())
        return files

    def print_table(self, title: str, rows: list[Row], **shared: Any) -> None:
        folder = self.out / title
        folder.mkdir(parents=True, exist_ok=True)
        shared = {"train": self.files("train"), "valid": self.files("val")} | shared
        with ProcessPoolExecutor(
            self.jobs, multiprocessing.get_context("spawn"), max_tasks_per_child=1
        ) as pool:
            pending = {row.name: pool.submit(self._result, folder, row, shared) for row in rows}
        results = {name: future.result() for name, future in pending.items()}
        references = read_aligned(self.files("test_2016_flickr"))[1]
        header = ["System", "Steps", "BLEU", "Gain (95% interval)", "chrF", *COLUMNS.values()]
        lines = [header, ["---"] * len(header)]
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
        print("\n".join(f"| {' | '.join(map(str, line))} |" for line in lines))

    def _result(self, folder: Path, row: Row, shared: dict[str, Any]) -> dict[str, Any]:
        saved = folder / f"{row.name}.json"
        if not saved.exists():
            keep_freed_memory()
            torch.set_num_threads(max(1, torch.get_num_threads() // self.jobs))
            out = tempfile.mkdtemp(prefix=f"{row.model}-", dir=folder)
            run = pyromt.fit(row.model, out, **shared | row.options)
            system = pyromt.load(run)
            assert isinstance(system, Translator)
            sources, references = read_aligned(self.files("test_2016_flickr"))
            result = system.evaluate(sources, references) | {
                "run": run.name,
                "steps": Run(run).metrics()[-1]["step"],
                "text": system.translate(sources),
            }
            saved.write_text(json.dumps(result))
        return json.loads(saved.read_text())


@dataclass(kw_only=True)
class WithDescriptions(Experiment):
    descriptions: Path
    """The folder data/task2/raw of github.com/multi30k/dataset."""

    def described(self, number: int) -> list[Sequence[str]]:
        """A German and an English description of each training image, written independently."""
        files = [self.descriptions / f"train.{number}.{language}.gz" for language in ("de", "en")]
        return list(zip(*read_aligned(files), strict=True))
