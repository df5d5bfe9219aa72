"""The rows of the document tables, and their corpora, split by document."""

import csv
import gzip
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from pyromt import Documents
from pyromt.data.contrastive import Item
from pyromt.data.text import read_aligned

Line = tuple[str, str, str]
"""A source, its target, and its document's id with any heading."""

SYSTEMS: dict[str, tuple[str, dict[str, Any]]] = {
    "doc_concat": ("doc_concat", {}),
    "doc_concat, 2to1": ("doc_concat", {"mode": "2to1"}),
    **{name: (name, {}) for name in ("doc_multisource", "doc_cache", "doc_star", "doc_global")},
    "doc_topic": ("doc_topic", {}),
    "doc_topic, cache": ("doc_topic", {"use": "cache"}),
    "doc_latent": ("doc_latent", {}),
}
_UNELIDED = {"c": "ce", "d": "de", "j": "je", "l": "le", "m": "me", "n": "ne", "s": "se", "t": "te"}
_UNFUSED = {"au": "à le", "aux": "à les", "du": "de le"}


class Splits(NamedTuple):
    train: list[Line]
    valid: list[Line]
    test: list[Line]

    def unseen(self) -> list[int]:
        """The first line of each test pair that training never saw."""
        seen = {line[:2] for line in self.train}
        firsts = {line[:2]: number for number, line in reversed([*enumerate(self.test)])}
        return sorted(number for pair, number in firsts.items() if pair not in seen)


def demo() -> Splits:
    each = map(Documents.demo, ("train", "valid", "test"))
    return Splits(*([*zip(*split.sides, split.ids, strict=True)] for split in each))


def chats(folder: Path) -> Splits:
    """English to German. The last 30 training dialogues validate, and dev.json is the test."""
    train = [*dialogues(gzip.decompress((folder / "train.json.gz").read_bytes()))]
    test = dialogues((folder / "dev.json").read_bytes())
    return Splits([*chain(*train[:-30])], [*chain(*train[-30:])], [*chain(*test)])


def dialogues(content: bytes) -> Iterator[list[Line]]:
    """English and German, whichever of them the speaker wrote."""
    order = {"agent": ("source", "target"), "customer": ("target", "source")}
    for name, turns in json.loads(content).items():
        sides = ([" ".join(turn[key].split()) for key in order[turn["speaker"]]] for turn in turns)
        yield [(english, german, name) for english, german in sides if english and german]


def biographies(folder: Path) -> Splits:
    """Chinese to English, with section headings."""

    def lines(name: str) -> list[Line]:
        rows = (line.split("\t") for line in _raw_lines(folder / name))
        return [(zh, en, f"{title}\t{heading}") for title, heading, _, zh, en in rows]

    return Splits(lines("train.zh-en.gz"), lines("dev.zh-en")[:200], lines("zh2en-test.zh-en"))


def hansards(folder: Path) -> Splits:
    """English to French. The last 21 sittings are held out, and give 100 lines each."""
    english, french = read_aligned([folder / f"hansards.36.2.{side}.gz" for side in "ef"])
    sittings = []
    for row in csv.DictReader(_raw_lines(folder / "hansards.36.2.docs.tsv"), delimiter="\t"):
        start = int(row["first_line"]) - 1
        own = range(start, start + int(row["lines"]))
        sittings.append([(english[n], french[n], row["document"]) for n in own])
    middles = [each[len(each) // 2 :][:100] for each in sittings[-21:]]
    return Splits([*chain(*sittings[:-21])], middles[0], [*chain(*middles[1:])])


def as_in_hansards(items: Iterable[Item]) -> list[Item]:
    """Tokenised, with no first capital, and with French elisions and fusions undone."""

    def word(token: str) -> str:
        if token.endswith("'") and len(token) > 1:
            return _UNELIDED.get(token[:-1].lower(), f"{token[:-1]}e")
        return _UNFUSED.get(token, token)

    def pair(english: str, french: str) -> tuple[str, str]:
        english, french = (each[:1].lower() + each[1:] for each in (english, french))
        tokens = re.findall(r"\b(?:\w|\w*qu)'|\w+|\S", french.replace("’", "'"))
        return " ".join(re.findall(r"'?\w+|\S", english)), " ".join(map(word, tokens))

    return [
        item._replace(cases=tuple(tuple(pair(*each) for each in case) for case in item.cases))
        for item in items
    ]


def _raw_lines(file: Path) -> list[str]:
    """With their tabs."""
    with (gzip.open if file.suffix == ".gz" else open)(file, "rt", encoding="utf-8") as stream:
        return [line.rstrip("\n") for line in stream]
