"""Commands that look into a generative run: its samples, its codes and what they hold."""

import sys
from dataclasses import dataclass, replace
from importlib import import_module
from itertools import chain, tee
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

from pyromt.cli.flags import parse
from pyromt.cli.predict import WithRun
from pyromt.cli.results import print_metrics
from pyromt.data.text import Cleaned, check_aligned, read_aligned, read_lines
from pyromt.errors import UserError


@dataclass(kw_only=True)
class Sample(WithRun):
    """Draw sentences from the prior. A joint model adds a tab, and a translation or a tree."""

    n: Annotated[int, arg(aliases=["-n"])] = 10
    """How many."""
    greedy: bool = False
    """Draw only z, and decode greedily."""
    between: tuple[str, str] | None = None
    """Instead, decode greedily at N points from one sentence's code to another's."""
    nearest: str | None = None
    """The training sources. Adds each sample's nearest line in it, and their distance in words."""
    seed: int | None = None
    """Makes samples repeatable."""


@dataclass(kw_only=True)
class Codes(WithRun):
    """Give each line's latent code, as a row of numbers."""

    files: Positional[Annotated[tuple[str, ...], arg(metavar="[FILE [TARGET]]")]] = ("-",)
    """One sentence a line, by default from stdin; and the target, for a guide that reads it."""
    out: str | None = None
    """Save them as a new .npy file instead of printing them."""


@dataclass(kw_only=True)
class Probe(WithRun):
    """Classify lines by their codes, beside a classifier on plain encoder states."""

    files: Positional[Annotated[tuple[str, ...], arg(metavar="FILE FILE ...")]]
    """A file of sentences for each class."""
    control: str | None = None
    """The run whose encoder is the control. By default this run's own, without z."""
    paired: bool = False
    """The files are versions of one text, line for line. Keeps each line's versions in one fold."""
    json: bool = False
    """Print one JSON object."""


@dataclass(kw_only=True)
class Judge(WithRun):
    """Give forward and reverse perplexity, by training two language models."""

    files: Positional[Annotated[tuple[str, str], arg(metavar="TRAIN TEST")]]
    """Real text to train on, and real text to score. For a joint model, in its source language."""
    n: Annotated[int | None, arg(aliases=["-n"])] = None
    """Samples to train on. By default as many as TRAIN has lines."""
    steps: int = 1000
    """Training steps of each language model."""
    seed: int = 1
    json: bool = False
    """Print one JSON object."""


def sample_(arguments: list[str]) -> None:
    flags = parse(Sample, "sample", arguments)
    known = flags.nearest and list(read_lines(flags.nearest, flags.encoding))
    if flags.between:
        if flags.seed is not None:
            raise UserError("--between draws nothing, so it has no use for --seed.")
        texts = flags.method("homotopy")(*flags.between, flags.n)
    else:
        texts = flags.system("sample").samples(flags.n, flags.greedy, flags.seed)
    rows = ((text,) if isinstance(text, str) else text for text in texts)
    if known:
        rows, again = tee(rows)
        found = import_module("pyromt.analysis.samples").nearest(again, known)
        rows = ((*row, *neighbour) for row, neighbour in zip(rows, found, strict=True))
    for row in rows:
        print(*(str(field).replace("\t", " ") for field in row), sep="\t")


def codes_(arguments: list[str]) -> None:
    import numpy as np

    flags = parse(Codes, "codes", arguments)
    if flags.out and Path(flags.out).exists():
        raise UserError(f"{flags.out} already exists. Choose another --out.")
    codes = np.asarray(flags.method("codes")(*read_aligned(flags.files, flags.encoding)))
    if flags.out:
        with Path(flags.out).open("xb") as stream:
            np.save(stream, codes)
    else:
        np.savetxt(sys.stdout, codes, "%.6f")


def probe_(arguments: list[str]) -> None:
    flags = parse(Probe, "probe", arguments)
    lines = Cleaned.read(*flags.files, encoding=flags.encoding)
    rows = [range(count) for _, count in lines.files]
    if flags.paired:
        check_aligned(rows, [name for name, _ in lines.files])
    system = flags.system("homotopy", "code that is read from one sentence")
    control = flags.control and replace(flags, run=flags.control, model=None).system("states")
    labels = [label for label, own in enumerate(rows) for _ in own]
    groups = [*chain(*rows)] if flags.paired else None
    metrics = import_module("pyromt.analysis.probes").probe(system, lines, labels, control, groups)
    print_metrics(metrics, flags.json)


def judge_(arguments: list[str]) -> None:
    flags = parse(Judge, "judge", arguments)
    train, test = (list(read_lines(file, flags.encoding)) for file in flags.files)
    system, judge = flags.system("sample"), import_module("pyromt.analysis.samples").judge
    metrics = judge(
        system, train, test, flags.n, flags.seed, steps=flags.steps, device=flags.device
    )
    print_metrics(metrics, flags.json)
