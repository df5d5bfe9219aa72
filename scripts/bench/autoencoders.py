"""Times the RNN translator beside Eole's, each prior, and 1,000-sample scores, on idle Linux."""

import shutil
import time
from itertools import islice
from pathlib import Path

import pyro
import tyro
from reference import NETWORK, PYROMT, Job, run, write_lines
from speed import Figures, compare, time_eole, time_fit

import pyromt
from pyromt.train.loop import Loop
from pyromt.train.options import Training

RNN = {name: NETWORK[name] for name in ("width", "dropout", "word_dropout", "label_smoothing")}
PRIORS: tuple[str, ...] = ("gaussian", "mog", "bernoulli", "hardkuma", "vamp")
MODELS = ("sentence_vae", "aevnmt")
WARM_STEPS, TIMED_STEPS = 5, 25
SCORED_LINES = {"output": 200, "state": 20}
TARGETS = [
    ("rnn, tokens/s", "Eole, additive, tokens/s", 2),
    ("rnn, tokens/s", "Eole, bilinear, tokens/s", 2),
    *(
        (f"{model}, {prior}, tokens/s", f"{model}, gaussian, tokens/s", 0.8 * (prior != "vamp"))
        for model in MODELS
        for prior in PRIORS[1:]
    ),
]


def time_priors(corpus: pyromt.Corpus, model: str, device: str) -> Figures:
    """At the default settings. The priors take their steps in turn, on the same batches."""
    kind = pyromt.find(model)
    training = Training(**kind.training_options)
    corpus = pyromt.Corpus(*corpus.sides[: len(kind.sides)]).encode(training.vocabulary_size)
    own = {"vamp": {"pseudo_length": corpus.tokens / len(corpus)}}
    systems = {p: kind(corpus.vocabulary, prior=p, **own.get(p, {})) for p in PRIORS}
    loops = {prior: Loop(system.to(device), corpus, training) for prior, system in systems.items()}
    seconds, tokens = dict.fromkeys(PRIORS, 0.0), 0
    batches = corpus.batches(training.batch_tokens, seed=0, device=device)
    with pyro.validation_enabled(False):
        for number, batch in enumerate(islice(batches, WARM_STEPS + TIMED_STEPS)):
            tokens += batch.tokens * (timed := number >= WARM_STEPS)
            for prior, loop in loops.items():
                start = time.perf_counter()
                loop.svi.step(batch)
                seconds[prior] += timed * (time.perf_counter() - start)
    for prior in PRIORS:
        yield f"{model}, {prior}, tokens/s", tokens / seconds[prior]


def time_scoring(job: Job, corpus: pyromt.Corpus, feed: str, device: str) -> Figures:
    """The real command, start-up included, on the longest sentences."""
    folder, text = job.scratch / feed, job.scratch / "scored"
    shutil.rmtree(folder, ignore_errors=True)
    pyromt.save(pyromt.find("sentence_vae")(corpus.vocabulary, feed=feed), folder)
    lines = sorted(corpus.sides[0], key=len)[-SCORED_LINES[feed] :]
    write_lines(text, lines)
    start = time.perf_counter()
    _, megabytes = run(*PYROMT, "score", folder, text, "--samples=1000", "--device", device)
    yield f"1,000 samples, {feed}, lines/minute", 60 * len(lines) / (time.perf_counter() - start)
    yield f"1,000 samples, {feed}, peak MB", megabytes


def one_round(job: Job, corpus: pyromt.Corpus, peers: Path | None, device: str) -> Figures:
    if peers:
        yield from time_eole(job, peers, "Eole, additive", "--rnn", "mlp")
        yield from time_eole(job, peers, "Eole, bilinear", "--rnn", "general")
    yield from time_fit(job, "rnn", device, RNN)
    for model in MODELS:
        yield from time_priors(corpus, model, device)
    for feed in SCORED_LINES:
        yield from time_scoring(job, corpus, feed, device)


def main(multi30k: Path, rounds: int = 3, device: str = "cpu") -> None:
    """Prints each figure's median and range, then each target's ratio within a round.

    Args:
        multi30k: The folder data/task1/raw of github.com/multi30k/dataset.
        rounds: Times to repeat everything.
        device: On a GPU the peer, which is set up for CPUs, is left out.
    """
    compare(one_round, TARGETS, multi30k, rounds, device)


if __name__ == "__main__":
    tyro.cli(main)
