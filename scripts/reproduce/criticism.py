"""Whether a report can be trusted: coverage, false alarms, and known faults that it must find."""

import random
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tyro
from scipy.sparse import csr_array
from tables import print_rows

from pyromt.analysis.criticism import comparison, histograms, inference, lengths, ngrams  # pyright: ignore[reportMissingImports]
from pyromt.data.text import read_lines

GROUPS = 50


def covers(draws: Any, truth: Any) -> list[bool]:
    low, high = np.quantile(np.asarray(draws), [0.05, 0.95], axis=0)
    return np.ravel((low <= truth) & (truth <= high)).tolist()


def mean_lengths(generator: np.random.Generator) -> list[bool]:
    """Negative binomial lengths, which are outside the model's own family."""
    means = generator.uniform(12, 20, GROUPS)
    drawn = generator.negative_binomial(5, 5 / (5 + means), (500, GROUPS)).T
    model = lengths.SplineLengths(lengths.length_histograms(drawn))
    return covers(np.exp(model.log_probs(inference.infer(model).draws)) @ model.data.scores, means)


def tilts(generator: np.random.Generator) -> list[bool]:
    scores, base = np.linspace(-10, -3, 70), generator.dirichlet(np.ones(70))
    truth = generator.normal(1, 0.3, GROUPS)
    weights = base * np.exp(truth[:, None] * scores)
    counts = generator.multinomial(5000, weights / weights.sum(1, keepdims=True))
    model = ngrams.Tilted(histograms.Histograms(scores, [csr_array([c]) for c in counts]), base)
    return covers(inference.infer(model).draws["tilt"], truth)


def strength(generator: np.random.Generator) -> list[bool]:
    beta, theta = generator.uniform(20, 500), generator.dirichlet(np.full(40, 5.0))
    table = generator.multinomial(100, generator.dirichlet(beta * theta, 40))
    model = partial(ngrams.training_model, "beta", ngrams.SparseCounts.of(table, theta), 1e-3)
    return covers(inference.infer(model).draws["beta"], beta)


def faulty(lines: list[str], train: list[str]) -> dict[str, list[str]]:
    generator, counts = random.Random(0), Counter(" ".join(train).split())
    common = [word for word, _ in counts.most_common(100)]
    faults: dict[str, Callable[[list[str]], list[str]]] = {
        "shortened by 10%": lambda words: words[: int(0.9 * len(words) + generator.random())],
        "rare words replaced": lambda words: [
            word if counts[word] > 1 else generator.choice(common) for word in words
        ],
        "words shuffled": lambda words: generator.sample(words, len(words)),
    }
    return {name: [" ".join(f(line.split())) for line in lines] for name, f in faults.items()}


def halves(critic: Any, lines: list[str], splits: int) -> Iterator[Any]:
    for seed in range(splits):
        mixed, half = random.Random(seed).sample(lines, len(lines)), len(lines) // 2
        yield critic.compare(mixed[:half], {"half": mixed[half : 2 * half]})


def main(wmt22: Path, ntrex: Path, splits: int = 100) -> None:
    """Prints the three tables.

    Args:
        wmt22: A folder with WMT22's generaltest2022.de-en.ref.A.en.gz.
        ntrex: A folder with NTREX-128's newstest2019-src.eng.txt, the training side.
        splits: Random halvings of the references.
    """
    lines = list(read_lines(wmt22 / "generaltest2022.de-en.ref.A.en.gz"))
    critic = comparison.Critic(read_lines(ntrex / "newstest2019-src.eng.txt"))
    rows: dict[str, list[str]] = {}
    for effect in critic.compare(lines, faulty(lines, critic.train)).effects:
        mark = "**" * effect.finding
        rows.setdefault(effect.system, []).append(f"{mark}{effect.value:+z.1f}%{mark}")
    header = ["Fault", "Length", "Unigrams", "Bigrams", "Skip-bigrams", "Repeats"]
    print_rows(header, ([name, *row] for name, row in rows.items()))

    generator, alarms = np.random.default_rng(0), 0
    covered = {
        simulation.__name__: [hit for _ in range(fits) for hit in simulation(generator)]
        for simulation, fits in ((mean_lengths, 8), (tilts, 8), (strength, 200))
    }
    for found in halves(critic, lines, splits):
        alarms += bool(found.findings)
        for name in found.fits:
            effects = found[name]["posterior"]["effect"].values.ravel()
            covered.setdefault(f"{name} effect, between halves", []).extend(covers(effects, 0))
    shares = ([name, len(hits), f"{np.mean(hits):.0%}"] for name, hits in covered.items())
    print_rows(["Quantity", "90% intervals", "Cover the truth"], shares)
    print_rows(["Splits", "With any finding"], [[splits, alarms]])


if __name__ == "__main__":
    tyro.cli(main)
