"""Times the document systems in training and on one long document. Needs Linux."""

import logging
import multiprocessing
import resource
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from statistics import median
from typing import Any

import pyro
import torch
import tyro

import pyromt
from pyromt import Batch, Corpus, Documents
from pyromt.hardware import keep_freed_memory
from pyromt.messages import log
from pyromt.train.loop import Loop
from pyromt.train.options import Training

sys.path.append(str(Path(__file__).parents[1] / "reproduce"))
import document_sets  # type: ignore

SYSTEMS: dict[str, Any] = {"transformer": ("transformer", {})} | document_sets.SYSTEMS
VOCABULARY, TARGET, WARM_STEPS = 4000, 0.6, 2
# An untrained model never stops, so every output is given the same length.
SEARCH = {"beam": 1, "min_pieces": 4, "max_pieces": 4}
DRAWS = 8


def built(name: str, corpus: Documents, **options: Any) -> Any:
    model, own = SYSTEMS[name]
    system = pyromt.find(model)(corpus.vocabulary, **own, **options)
    system.study(corpus)
    return system


def time_training(corpus: Documents, rounds: int, steps: int) -> dict[str, list[float]]:
    """Tokens a second in each round, batching included. The systems take their steps in turn."""
    sentences, training = Corpus(*corpus.sides).encode(corpus.vocabulary), Training()
    loops, batches = {}, {}
    for name in SYSTEMS:
        own = corpus if (system := built(name, corpus)).reads_documents else sentences
        loops[name], batches[name] = Loop(system, own, training), _epochs(own, training)
    speeds = defaultdict(list)
    with pyro.validation_enabled(False):
        for length in [WARM_STEPS, *[steps] * rounds]:
            seconds, tokens = dict.fromkeys(loops, 0.0), dict.fromkeys(loops, 0)
            for name in [*loops] * length:
                seconds[name] -= time.process_time()
                loops[name].svi.step(batch := next(batches[name]))
                seconds[name] += time.process_time()
                tokens[name] += batch.tokens
            for name in loops:
                speeds[name].append(tokens[name] / seconds[name])
    return {name: each[1:] for name, each in speeds.items()}


def time_document(system: Any, task: str, sides: list[list[str]]) -> tuple[float, float]:
    """CPU seconds and peak megabytes, in a forked process so that the peak is its own."""

    def run(sources: list[str], targets: list[str]) -> None:
        if task == "score":
            system.score(sources, targets, samples=DRAWS)
        else:
            system.translate(sources, **SEARCH)

    def measure() -> None:
        run(*(side[:2] for side in sides))  # untimed: a new process must fault its pages in
        start = time.process_time()
        run(*sides)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        results.put((time.process_time() - start, peak))

    forking = multiprocessing.get_context("fork")
    results, process = forking.SimpleQueue(), forking.Process(target=measure)
    process.start()
    process.join()
    if process.exitcode:
        raise RuntimeError(f"{type(system).__name__} failed to {task}.")
    return results.get()


def print_lengths(corpus: Documents, lengths: tuple[int, ...]) -> None:
    """A longer document repeats the shortest, so that its sentences are no harder."""
    print(f"One document of {' and '.join(f'{n:,}' for n in lengths)} sentences, at --size tiny")
    for name in islice(SYSTEMS, 1, None):
        system = built(name, corpus, size="tiny")
        system.precision = "float32"  # bfloat16 would time a new kernel for each new shape
        for task in ("score", "translate"):
            texts = (
                [
                    [side[row % min(*lengths, len(side))] for row in range(n)]
                    for side in corpus.sides
                ]
                for n in lengths
            )
            found = [time_document(system, task, sides) for sides in texts]
            cells = (f"{seconds:7.2f} s {megabytes:6,.0f} MB" for seconds, megabytes in found)
            print(f"{name:<18}{task:<10}", *cells, f" time x {found[-1][0] / found[0][0]:.1f}")


def print_training(corpus: Documents, rounds: int, steps: int) -> None:
    speeds = time_training(corpus, rounds, steps)
    print("Training at the default size: tokens/s, and the share of transformer's with its range")
    for name, own in speeds.items():
        shares = [a / b for a, b in zip(own, speeds["transformer"], strict=True)]
        line = f"{name:<18}{median(own):7,.0f}  {median(shares):.2f}"
        line += f" ({min(shares):.2f} to {max(shares):.2f})"
        if SYSTEMS[name][0] not in ("transformer", "doc_concat"):
            line += f"; {TARGET:.2f} {'met' if median(shares) >= TARGET else 'MISSED'}"
        print(line)


def main(
    bcontrast: Path, rounds: int = 3, steps: int = 5, lengths: tuple[int, ...] = (100, 1000)
) -> None:
    """Prints CPU time and peak memory by a document's length, then speeds of training.

    Args:
        bcontrast: The folder of github.com/Unbabel/BConTrasT that has train.json.gz and dev.json.
        rounds: Times to repeat the training steps; 0 leaves them out.
        steps: Each system's steps in a round.
        lengths: Sentences in the document. Give none to leave it out.
    """
    torch.set_num_threads(1)
    torch.manual_seed(0)
    log.setLevel(logging.ERROR)
    sources, targets, ids = zip(*document_sets.chats(bcontrast).train, strict=True)
    corpus = Documents(sources, targets, ids).encode(VOCABULARY)
    if lengths:  # first, or it would reuse the memory that training has freed
        print_lengths(corpus, lengths)
    if rounds:
        keep_freed_memory()
        print_training(corpus, rounds, steps)


def _epochs(corpus: Corpus, training: Training) -> Iterator[Batch]:
    for seed in count():
        yield from corpus.batches(training.batch_tokens, seed=seed)


if __name__ == "__main__":
    tyro.cli(main)
