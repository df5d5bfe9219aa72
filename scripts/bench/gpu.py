"""Runs the GPU tests, then times every system on a GPU, and the Transformer beside plain torch."""

import logging
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path
from statistics import median
from typing import Any, Literal

import pyro
import torch
import tyro
from plain import Plain
from reference import NETWORK, VOCABULARY, Job
from torch.nn.attention import SDPBackend, sdpa_kernel

import pyromt
from pyromt import Batch, Corpus
from pyromt.data.text import read_lines
from pyromt.messages import log
from pyromt.nn.transformer import Shape
from pyromt.systems.recipe import SIZES
from pyromt.train.loop import Loop
from pyromt.train.options import Training

Part = Literal["tests", "translators", "systems"]
Step = Callable[[Batch], Any]

JOBS = [(Shape(3, 256, 1024, 4), 4096), (SIZES["base"], 4096), (SIZES["base"], 32768)]
BATCHES, ROUNDS = 12, 3


def rates(steps: dict[str, Step], batches: list[Batch], device: str) -> dict[str, float]:
    """Median tokens a second, taking turns after an untimed round. Copies to the GPU count."""
    seconds: dict[str, list[float]] = {name: [] for name in steps}
    with pyro.validation_enabled(False):
        for _ in range(ROUNDS + 1):
            for name, step in steps.items():
                start = _now(device)
                for batch in batches:
                    step(batch.to(device))
                seconds[name].append(_now(device) - start)
    tokens = sum(batch.tokens for batch in batches)
    return {name: tokens / median(each[1:]) for name, each in seconds.items()}


def translators(corpus: Corpus, lines: list[str], device: str) -> None:
    for shape, tokens in JOBS:
        options, training = NETWORK | shape._asdict(), Training(batch_tokens=tokens)
        systems: dict[str, Any] = {
            name: pyromt.find(name)(corpus.vocabulary, **options).to(device)
            for name in ("transformer", "micvae")
        }
        steps = {name: Loop(each, corpus, training).svi.step for name, each in systems.items()}
        plain = partial(_plain_step, Plain(len(corpus.vocabulary), shape, device))
        found = rates({"plain torch": plain, **steps}, _batches(corpus, tokens), device)
        listed = (f"{n} {r:,.0f} ({r / found['plain torch']:.2f})" for n, r in found.items())
        print(f"{shape.layers} x {shape.width}, {tokens:,} tokens a batch: {', '.join(listed)}")
        for search in ({"beam": 5}, {"samples": 32}) * (tokens == 4096):
            work = partial(systems["transformer"].translate, lines, min_pieces=14, max_pieces=14)
            work(**search)
            start = _now(device)
            work(**search)
            print(f"  {search}: {len(lines) / (_now(device) - start):,.0f} sources a second")


def every_system(device: str) -> None:
    """With its default settings, on the demo corpus."""
    for name in pyromt.catalogue():
        kind = pyromt.find(name)
        training = Training(**kind.training_options)
        corpus = kind.prepare(kind.corpora(training)[0], training.vocabulary_size)
        (settings := kind.Settings()).measure(corpus)
        (system := kind(corpus.vocabulary, **vars(settings)).to(device)).study(corpus)
        loop = Loop(system, corpus, training)
        batches = _batches(corpus, training.batch_tokens)[:4]
        print(f"{name}: {rates({name: loop.svi.step}, batches, device)[name]:,.0f} tokens a second")


def main(
    multi30k: Path | None = None,
    parts: tuple[Part, ...] = ("tests", "translators", "systems"),
    device: str = "cuda",
) -> None:
    """Prints pieces a second in training, with the ratio to plain torch, and decoding's rates.

    Args:
        multi30k: The folder data/task1/raw of github.com/multi30k/dataset; else the demo corpus.
        parts: What to run.
        device: The card.
    """
    log.setLevel(logging.ERROR)
    if "tests" in parts:
        root = Path(__file__).parents[2]
        subprocess.run([sys.executable, "-m", "pytest", "-q", "-m", "cuda"], cwd=root, check=True)
    if "translators" in parts:
        corpus, lines = Corpus.demo(), Corpus.demo("test").sides[0]
        if multi30k:
            job = Job(multi30k, Path())
            corpus, lines = Corpus.read(*job.text("train")), [*read_lines(job.text("val")[0])]
        translators(corpus.encode(VOCABULARY), lines, device)
    if "systems" in parts:
        every_system(device)


def _plain_step(plain: Plain, batch: Batch) -> None:
    """Without cuDNN's attention, which plans afresh for each new length and is slower for it."""
    with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
        plain.step(batch)


def _batches(corpus: Corpus, tokens: int) -> list[Batch]:
    epochs = (each.batches(tokens, seed=0) for each in repeat(corpus))
    return list(islice(chain.from_iterable(epochs), BATCHES))


def _now(device: str) -> float:
    if device != "cpu":
        torch.cuda.synchronize(device)
    return time.perf_counter()


if __name__ == "__main__":
    tyro.cli(main)
