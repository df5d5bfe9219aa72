"""AEVNMT beside its conditional model at equal steps: by prior, on two domains, back-translated."""

import gzip
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import tyro
from document_sets import dialogues
from experiment import SHORT, WithDescriptions
from tables import Row, print_rows

import pyromt
from pyromt.analysis.probes import probe  # pyright: ignore[reportMissingImports]
from pyromt.data.text import read_aligned
from pyromt.metrics.bootstrap import bleu_difference

Pair = Sequence[str]
Part = Literal["priors", "domains", "back-translation"]

STEPS = 1000
BUDGET: dict[str, Any] = {"steps": STEPS, "validate_every": STEPS} | SHORT
COLUMNS = {"nll": "NLL", "kl": "Rate", "information": "I(z;x)", "active_units": "Active units"}
BOTH = [Row("transformer", "transformer"), Row("aevnmt", "aevnmt", {}, "transformer")]
PRIORS = [
    *BOTH,
    *(
        Row(f"aevnmt, {prior}", "aevnmt", {"prior": prior}, "transformer")
        for prior in ("mog", "vamp", "bernoulli", "hardkuma")
    ),
    Row("rnn", "rnn", {"layers": 1}, "transformer"),
    Row("aevnmt, rnn", "aevnmt", {"architecture": "rnn", "layers": 1, "feed": "state"}, "rnn"),
]


class Table(NamedTuple):
    title: str
    rows: list[Row]
    train: list[Path]
    test: list[Path]


@dataclass(kw_only=True)
class Joint(WithDescriptions):
    bcontrast: Path
    """The folder of github.com/Unbabel/BConTrasT that has train.json.gz and dev.json."""
    parts: tuple[Part, ...] = ("priors", "domains", "back-translation")

    def pairs(self, split: str) -> list[Pair]:
        return list(zip(*read_aligned(self.files(split)), strict=True))

    def priors(self) -> Table:
        return Table("aevnmt", PRIORS, self.files("train"), self.files("test_2016_flickr"))

    def domains(self) -> Table:
        train = _chats(gzip.decompress((self.bcontrast / "train.json.gz").read_bytes()))
        seen = {german for german, _ in train}  # chats repeat themselves
        unseen = dict(_chats((self.bcontrast / "dev.json").read_bytes()))
        test = [pair for pair in unseen.items() if pair[0] not in seen]
        return Table(
            "aevnmt-domains",
            BOTH,
            self.write("domains.train", self.pairs("train") + train),
            self.write("domains.test", self.pairs("test_2016_flickr") + test),
        )

    def back_translated(self) -> Table:
        synthetic = zip(self.into_german()["text"], self.more_english(), strict=True)
        train = self.write("back.train", [*self.pairs("train"), *synthetic])
        return Table("aevnmt-back", BOTH, train, self.files("test_2016_flickr"))

    def more_english(self) -> list[str]:
        return sorted({p[1] for p in self.described(1)} - {p[1] for p in self.pairs("train")})

    def into_german(self) -> dict[str, list[str]]:
        """Greedy translations of `more_english`, and of the test set's English."""
        held_out = [pair[1] for pair in self.pairs("test_2016_flickr")]
        work = partial(_translations, text=self.more_english(), held_out=held_out)
        files = {"train": self.files("train")[::-1], "valid": self.files("val")[::-1]}
        return self.results("en-de", BOTH[:1], work, **files, **BUDGET)["transformer"]

    def fitted(self, table: Table) -> dict[str, dict[str, Any]]:
        files = {"train": table.train, "valid": self.files("val")}
        return self.results(table.title, table.rows, partial(_test, table.test), **files, **BUDGET)

    def compare(self, table: Table) -> dict[str, Any]:
        """Prints the table, and returns its systems."""
        results, references, lines = self.fitted(table), read_aligned(table.test)[1], []
        for row in table.rows:
            result, gain = results[row.name], ""
            if row.baseline:
                gain = bleu_difference(result["text"], results[row.baseline]["text"], references)
            latent = [f"{result[key]:z.3g}" if key in result else "" for key in COLUMNS]
            lines.append(
                [row.name, f"{result['bleu']:.1f}", gain, f"{result['chrf']:.1f}", *latent]
            )
        print_rows(["System", "BLEU", "Gain (95% interval)", "chrF", *COLUMNS.values()], lines)
        return {name: pyromt.load(self.out / table.title / r["run"]) for name, r in results.items()}

    def print_all(self) -> None:
        captions = [pair[0] for pair in self.pairs("test_2016_flickr")]
        if "priors" in self.parts:
            self.compare(self.priors())
        if "domains" in self.parts:
            systems = self.compare(table := self.domains())
            _print_probe(systems, captions, read_aligned(table.test)[0][len(captions) :])
        if "back-translation" in self.parts:
            systems = self.compare(self.back_translated())
            # The same captions in both classes, so that only the translator differs.
            pairs = [*range(len(captions))] * 2
            _print_probe(systems, captions, self.into_german()["held_out"], groups=pairs)


def _print_probe(systems: dict[str, Any], one: list[str], other: list[str], **options: Any) -> None:
    labels = [0] * len(one) + [1] * len(other)
    found = probe(systems["aevnmt"], one + other, labels, systems["transformer"], **options)
    print_rows([*found], [[f"{value:.1f}" for value in found.values()]])


def _chats(content: bytes) -> list[tuple[str, str]]:
    return [(german, english) for turns in dialogues(content) for english, german, _ in turns]


def _translations(system: Any, **texts: list[str]) -> dict[str, list[str]]:
    return {name: system.translate(lines, beam=1) for name, lines in texts.items()}


def _test(files: list[Path], system: Any) -> dict[str, Any]:
    sources, references = read_aligned(files)
    return system.evaluate(sources, references) | {"text": system.translate(sources)}


if __name__ == "__main__":
    tyro.cli(Joint, description=__doc__).print_all()
