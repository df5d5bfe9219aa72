"""Times training and decoding beside Eole and CTranslate2, in turn. Needs an idle Linux machine."""

import json
import logging
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any

import overhead
import torch
import tyro
from peers import environment
from reference import (
    BATCH_TOKENS,
    NETWORK,
    PEERS,
    PYROMT,
    THREADS,
    TUNED_MALLOC,
    VOCABULARY,
    Job,
    run,
)

import pyromt
from pyromt.data.text import read_lines
from pyromt.hardware import keep_freed_memory
from pyromt.messages import log
from pyromt.settings import flag
from pyromt.systems.translator import Translator
from pyromt.train.run import Run

Figures = Iterator[tuple[str, float]]

WARM_STEPS, TIMED_STEPS = 20, 60
OUTPUT_TOKENS = 15
SEARCHES = {"beam": 5, "samples": 32}
# The figure, the one that it is divided by, and the least that the ratio should be.
TARGETS = [
    ("transformer, tokens/s", "Eole, tokens/s", 2),
    ("micvae, tokens/s", "Eole, tokens/s", 1.5),
    ("transformer step, pyro, tokens/s", "transformer step, direct, tokens/s", 1 / 1.05),
    ("micvae step, pyro, tokens/s", "micvae step, direct, tokens/s", 1 / 1.05),
    ("beam, transformer, sources/s", "beam, CTranslate2 float32, sources/s", 1),
    ("beam, transformer, sources/s", "beam, CTranslate2 int8, sources/s", 1),
    ("samples, transformer, sources/s", "samples, CTranslate2 float32, sources/s", 2),
]


def time_eole(job: Job, python: Path, name: str = "Eole", *flags: Any) -> Figures:
    line, megabytes = run(
        *(python, PEERS / "train_eole.py", *job.pieces("train"), "--pieces", job.vocabulary),
        *("--warmup", WARM_STEPS, "--steps", TIMED_STEPS, *flags),
        **TUNED_MALLOC,
    )
    yield f"{name}, tokens/s", json.loads(line)["tokens_per_second"]
    yield f"{name}, peak MB", megabytes


def time_fit(job: Job, model: str, device: str, network: dict[str, Any] = NETWORK) -> Figures:
    """The real command. Its peak memory includes the validation that ends it."""
    out = job.scratch / model
    shutil.rmtree(out, ignore_errors=True)
    options = network | {"batch_tokens": BATCH_TOKENS, "vocabulary_size": VOCABULARY}
    options |= {"steps": WARM_STEPS + TIMED_STEPS, "log_every": WARM_STEPS, "device": device}
    _, megabytes = run(
        *(*PYROMT, "fit", model, "--out", out),
        *("--train", *job.text("train"), "--valid", *job.text("val")),
        *(f"{flag(name)}={value}" for name, value in options.items()),
    )
    first, *_, last = (record for record in Run(out).metrics() if record["split"] == "train")
    tokens, seconds = (last[key] - first[key] for key in ("tokens", "seconds"))
    yield f"{model}, tokens/s", tokens / seconds
    yield f"{model}, peak MB", megabytes


def time_ctranslate2(job: Job, python: Path, search: str) -> Figures:
    for compute_type in ("float32", "int8"):
        line, _ = run(
            *(python, PEERS / "decode_ctranslate2.py", job.pieces("val")[0]),
            *("--pieces", job.vocabulary, "--compute-type", compute_type),
            *(f"--{search}", SEARCHES[search], "--length", OUTPUT_TOKENS),
            **TUNED_MALLOC,
        )
        speed = json.loads(line)["sources_per_second"]
        yield f"{search}, CTranslate2 {compute_type}, sources/s", speed


def time_translate(job: Job, model: str, search: str, device: str) -> Figures:
    """From text to text, where CTranslate2 goes from pieces to pieces."""
    system = pyromt.load(job.scratch / model, device=device)
    assert isinstance(system, Translator)
    lines, pieces = list(read_lines(job.text("val")[0])), OUTPUT_TOKENS - 1  # EOS is the last
    options: dict[str, Any] = {search: SEARCHES[search], "min_pieces": pieces, "max_pieces": pieces}
    system.translate(lines[:256], **options)
    start = time.perf_counter()
    system.translate(lines, **options)
    yield f"{search}, {model}, sources/s", len(lines) / (time.perf_counter() - start)


def one_round(job: Job, corpus: pyromt.Corpus, peers: Path | None, device: str) -> Figures:
    if peers:
        yield from time_eole(job, peers)
    for model in overhead.DIRECT:
        yield from time_fit(job, model, device)
    for search in SEARCHES:
        if peers:
            yield from time_ctranslate2(job, peers, search)
        for model in overhead.DIRECT:
            yield from time_translate(job, model, search, device)
    for model in overhead.DIRECT:
        for way, speed in overhead.measure(model, corpus, device, steps=16).items():
            yield f"{model} step, {way}, tokens/s", speed


def main(multi30k: Path, rounds: int = 3, device: str = "cpu") -> None:
    """Prints each figure's median and range, then each target's ratio within a round.

    Args:
        multi30k: The folder data/task1/raw of github.com/multi30k/dataset.
        rounds: Times to repeat everything.
        device: On a GPU the peers, which are set up for CPUs, are left out.
    """
    compare(one_round, TARGETS, multi30k, rounds, device)


def compare(
    measure: Callable[..., Figures],
    targets: list[tuple[str, str, float]],
    multi30k: Path,
    rounds: int,
    device: str,
) -> None:
    keep_freed_memory()
    torch.set_num_threads(THREADS)
    log.setLevel(logging.ERROR)
    peers = environment.python(Path(".peers")) if device == "cpu" else None
    figures: dict[str, list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        job = Job(multi30k, Path(scratch))
        corpus = job.prepare()
        for number in range(1, rounds + 1):
            for name, value in measure(job, corpus, peers, device):
                figures[name].append(value)
                print(f"round {number}: {name}: {value:,.0f}", file=sys.stderr, flush=True)
    for name, values in figures.items():
        print(f"{name:<42}{_summary(values, ',.0f')}")
    for ours, theirs, target in targets:
        if theirs in figures:
            ratios = [a / b for a, b in zip(figures[ours], figures[theirs], strict=True)]
            verdict = "met" if median(ratios) >= target else "MISSED"
            print(f"{ours} over {theirs}: {_summary(ratios, '.2f')}; {target:.2f} {verdict}")


def _summary(values: list[float], form: str) -> str:
    return f"{median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


if __name__ == "__main__":
    tyro.cli(main)
