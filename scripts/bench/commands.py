"""Times every system's commands and their Python functions, on 10 lines and on many."""

import logging
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
import tyro
from reference import PYROMT, THREADS, run, write_lines

import pyromt
from pyromt.data.text import read_lines
from pyromt.messages import log
from pyromt.settings import flag

FEW, STEPS = 10, 20
# A model that has barely trained never ends a sentence by itself.
LENGTH = {"min_pieces": 30, "max_pieces": 30}


@dataclass
class Text:
    """What one family reads. Each file has as many lines as the others."""

    sides: list[list[str]]
    plain: list[str]
    """The input of `translate`, `parse` or `classify`."""

    def write(self, stem: Path, rows: slice) -> tuple[list[Path], Path]:
        files = [stem.with_suffix(f".{n}") for n in range(len(self.sides) + 1)]
        for file, lines in zip(files, [*self.sides, self.plain], strict=True):
            write_lines(file, lines[rows])
        return files[:-1], files[-1]


def families(ntrex: Path, gum: Path, sst: Path) -> dict[tuple[str, ...], Text]:
    names = "newstest2019-src.eng.txt", "newstest2019-ref.fra.txt"
    english, french = ([*read_lines(ntrex / name)] for name in names)
    trees = pyromt.read_trees(gum / "dev")
    reviews = pyromt.Examples.read(sst / "dev.txt").sides
    return {
        ("SOURCE", "TARGET"): Text([english, french], english),
        ("TEXT",): Text([english], english),
        ("TREES",): Text([[*map(str, trees)]], [tree.sentence for tree in trees]),
        ("LABELLED",): Text([[f"{y}\t{x}" for x, y in zip(*reviews, strict=True)]], [*reviews[0]]),
    }


def uses(
    system: Any, folder: Path, files: list[Path], plain: Path
) -> Iterator[tuple[list[Any], Callable[[], Any]]]:
    """Each command that the system has, and the same in Python."""
    lines, sides = [*read_lines(plain)], [[*read_lines(file)] for file in files]
    length = LENGTH if hasattr(system, "translate") else {}
    flags = [f"{flag(name)}={value}" for name, value in length.items()]
    for name in filter(partial(hasattr, system), ("translate", "parse", "classify")):
        yield [name, folder, plain, *flags], partial(getattr(system, name), lines, **length)
    if hasattr(system, "align"):
        yield ["align", *files, "--run", folder], partial(system.align, *sides)
    if hasattr(system, "codes"):
        yield ["codes", folder, *files], partial(system.codes, *sides)
    if hasattr(system, "sample"):
        yield ["sample", folder, "-n", len(lines)], partial(system.sample, len(lines))
    scored = [plain] if hasattr(system, "weigh") else files
    yield ["score", folder, *scored], partial(system.score_files, *scored)
    yield ["evaluate", folder, *files, *flags], partial(system.evaluate_files, *files, **length)


def seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def command(*arguments: Any) -> float:
    return seconds(partial(run, *PYROMT, *arguments))


def time_system(name: str, text: Text, lines: int, scratch: Path) -> Iterator[str]:
    train, _ = text.write(scratch / "train", slice(lines, None))
    few, many = (text.write(scratch / str(n), slice(n)) for n in (FEW, lines))
    folder, budget = scratch / name, ("--steps", STEPS)
    fitting = command("fit", name, "--train", *train, "--valid", *few[0], *budget, "--out", folder)
    again = partial(pyromt.fit, name, scratch / f"{name}-2", train=train, valid=few[0], steps=STEPS)
    yield f"fit | | | {fitting:.1f} | {seconds(again):.1f}"
    system = pyromt.load(folder)
    for both in zip(uses(system, folder, *few), uses(system, folder, *many), strict=True):
        times = (f"{command(*arguments):.1f} | {seconds(work):.2f}" for arguments, work in both)
        yield f"{both[0][0][0]} | {' | '.join(times)}"


def main(
    ntrex: Path, gum: Path, sst: Path, lines: int = 200, systems: tuple[str, ...] = ()
) -> None:
    """Prints seconds. Each system has its default size, and 20 steps of training.

    Args:
        ntrex: The folder NTREX-128 of github.com/MicrosoftTranslator/NTREX.
        gum: The GUM treebank, with its folder dev.
        sst: The Stanford Sentiment Treebank's trees, with dev.txt.
        lines: The larger input. The rest of each corpus is for training.
        systems: By default all.
    """
    torch.set_num_threads(THREADS)
    log.setLevel(logging.ERROR)
    texts = families(ntrex, gum, sst)
    print(f"system | use | {FEW} lines, command | Python | {lines} lines, command | Python")
    for name in systems or pyromt.catalogue():
        with tempfile.TemporaryDirectory() as scratch:
            for row in time_system(name, texts[pyromt.find(name).sides], lines, Path(scratch)):
                print(f"{name} | {row}", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
