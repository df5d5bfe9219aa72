"""What all the tables share: rows that are fitted side by side, and fitted only once."""

import json
import math
import multiprocessing
import tempfile
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

import pyromt
from pyromt.hardware import keep_freed_memory
from pyromt.train.run import Run


@dataclass
class Row:
    name: str
    model: str
    options: dict[str, Any] = field(default_factory=dict)
    baseline: str | None = None
    """The name of the row that this one is compared with."""


@dataclass(kw_only=True)
class Tables:
    out: Path = Path("runs/tables")
    """Runs and results go here. A row whose result is there already is not run again."""
    jobs: int = 1
    """Rows to train at once, sharing the cores."""

    def write(self, name: str, pairs: Iterable[Sequence[str]]) -> list[Path]:
        """Saves training text of the experiment's own making."""
        return write(zip(*pairs, strict=True), self.out / name)

    def results(
        self, title: str, rows: list[Row], test: Callable[[Any], dict], **shared: Any
    ) -> dict[str, dict[str, Any]]:
        """For each row, its steps and what `test` makes of its system."""
        folder = self.out / title
        folder.mkdir(parents=True, exist_ok=True)
        with ProcessPoolExecutor(
            self.jobs, multiprocessing.get_context("spawn"), max_tasks_per_child=1
        ) as pool:
            pending = {
                row.name: pool.submit(self._result, folder, row, test, shared) for row in rows
            }
        return {name: future.result() for name, future in pending.items()}

    def _result(
        self, folder: Path, row: Row, test: Callable[[Any], dict], shared: dict[str, Any]
    ) -> dict[str, Any]:
        saved = folder / f"{row.name}.json"
        if not saved.exists():
            keep_freed_memory()
            torch.set_num_threads(max(1, torch.get_num_threads() // self.jobs))
            out = tempfile.mkdtemp(prefix=f"{row.model}-", dir=folder)
            run = pyromt.fit(row.model, out, **shared | row.options)
            facts = {"run": run.name, "steps": Run(run).metrics()[-1]["step"]}
            saved.write_text(json.dumps(test(pyromt.load(run)) | facts))
        return json.loads(saved.read_text())


def write(sides: Iterable[Iterable[str]], stem: Path) -> list[Path]:
    sides = list(sides)
    stem.parent.mkdir(parents=True, exist_ok=True)
    files = [stem.with_name(f"{stem.name}.{side}") for side in ("source", "target")[: len(sides)]]
    for file, lines in zip(files, sides, strict=True):
        file.write_bytes("".join(f"{line}\n" for line in lines).encode())
    return files


def perplexity(sums: Any) -> float:
    """From a total log-probability and a number of words."""
    return math.exp(-sums[0] / sums[1])


def print_rows(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    lines = [header, ["---"] * len(header), *rows]
    print("\n".join(f"| {' | '.join(map(str, line))} |" for line in lines), end="\n\n", flush=True)
