"""Judging generated sentences against real ones."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from pyromt.data.text import Cleaned
from pyromt.errors import UserError
from pyromt.systems.generative import Generative, Text
from pyromt.train.job import fit
from pyromt.train.run import load

from ..models.lm import LM


class Neighbour(NamedTuple):
    text: str
    distance: int
    """Words to insert, delete or replace."""


def nearest(sentences: Iterable[Text], lines: Iterable[str]) -> Iterator[Neighbour]:
    """For each sentence, the first of `lines` with the least edit distance in words.

    Of a pair, it takes the source.
    """
    if isinstance(sentences, str):
        raise UserError("Pass a list of sentences, such as [sentence], not one string.")
    known = list(dict.fromkeys(filter(None, Cleaned.of(lines))))
    if not known:
        raise UserError("There is no sentence to compare with: every line is blank.")
    words = [line.split() for line in known]
    for sentence in map(_source, sentences):
        best: Any = process.extractOne(sentence.split(), words, scorer=Levenshtein.distance)
        _, distance, row = best
        yield Neighbour(known[row], int(distance))


def judge(
    system: Generative,
    train: Sequence[str],
    test: Sequence[str],
    n: int | None = None,
    seed: int = 1,
    **options: Any,
) -> dict[str, float]:
    """Forward and reverse perplexity, for each word (Zhao et al. 2018), named by what they are.

    One `lm` learns from `train`, and one from `n` ancestral samples, by default as many as `train`
    has lines. `options` go to both fits. Forward perplexity is `samples_under_real`: it is high if
    samples are not fluent. Reverse is `real_under_samples`: it is high if they lack variety.
    """
    train, test = ([line for line in Cleaned.of(text) if line] for text in (train, test))
    if len({*train}) < 2 or not test:
        raise UserError("Judging needs training text of several sentences, and some test text.")
    if n is not None and n < 2:
        raise UserError("A language model needs more samples than that. Raise -n.")
    drawn = system.samples(len(test) + (n or len(train)), seed=seed)
    # A model with no training can spell NUL, which no text file may hold.
    samples = Cleaned.of(_source(text).replace("\x00", "") for text in drawn)
    scored, learned = ([*filter(None, p)] for p in (samples[: len(test)], samples[len(test) :]))
    of_real, of_samples = (_fit(text, seed=seed, **options) for text in (train, learned))
    pairs = {
        "samples_under_real": (scored, of_real),
        "real_under_samples": (test, of_samples),
        "real_under_real": (test, of_real),
    }
    return {name: lm.evaluate(text)["word_perplexity"] for name, (text, lm) in pairs.items()}


def _source(text: Text) -> str:
    return text if isinstance(text, str) else text[0]


def _fit(lines: list[str], **options: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "text"
        file.write_bytes("".join(f"{line}\n" for line in lines).encode())
        run = fit(LM, Path(folder) / "run", train=file, **options)
        return load(run, device=options.get("device", "auto"))
