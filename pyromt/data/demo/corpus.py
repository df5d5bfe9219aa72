"""The splits of the synthetic corpus: independent sentences, and documents."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from random import Random
from typing import Literal, get_args

from .grammar import Grammar, pick
from .lexicon import AMBIGUOUS_PLACES, AMBIGUOUS_THINGS, GENDERS, TOPICS, Register
from .phrases import Pair, render

Split = Literal["train", "valid", "test"]

REGISTERS: tuple[Register, ...] = ("du", "Sie")
# Stretches of one stream without repeats. The small splits come first, so they are quick to make.
SENTENCE_RANGES = {"test": (0, 500), "valid": (500, 800), "train": (800, 8800)}
DOCUMENT_COUNTS = {"train": 600, "valid": 40, "test": 80}


@dataclass(frozen=True)
class Section:
    """Consecutive sentences on one topic, which decides nouns such as "bank"."""

    heading: str
    topic: str
    pairs: list[Pair]


@dataclass(frozen=True)
class Document:
    """Sections on different topics, all in one register."""

    register: Register
    sections: list[Section]


def sentences(split: Split) -> list[Pair]:
    """Independent synthetic sentences without "it". No English sentence occurs twice."""
    check(split)
    return list(islice(distinct_pairs(), *SENTENCE_RANGES[split]))


def documents(split: Split) -> list[Document]:
    """Synthetic documents, in which "it" takes the gender of the previous sentence's noun.

    Short sentences recur across splits: what is held out is their context.
    """
    check(split)
    random = Random(f"documents {split}")
    return [document(random) for _ in range(DOCUMENT_COUNTS[split])]


def check(split: Split) -> None:
    if split not in get_args(Split):
        raise ValueError(f"The synthetic corpus has no split {split!r}: use train, valid or test.")


def distinct_pairs() -> Iterator[Pair]:
    random = Random("sentences")
    things = [noun for topic in TOPICS.values() for noun in topic.things]
    places = [noun for topic in TOPICS.values() for noun in topic.places]
    grammar = Grammar(random, things, places)
    seen: set[str] = set()
    while True:
        pair = render(grammar.sentence(), pick(random, REGISTERS))
        if pair.english not in seen:
            seen.add(pair.english)
            yield pair


def document(random: Random) -> Document:
    register = pick(random, REGISTERS)
    topics = sorted(TOPICS, key=lambda _: random.random())[: pick(random, (2, 3))]
    return Document(register, [section(random, topic, register) for topic in topics])


def section(random: Random, topic: str, register: Register) -> Section:
    heading, things, places = TOPICS[topic]
    # Ambiguous nouns count double, to give enough of them to measure.
    grammar = Grammar(
        random, things + 2 * AMBIGUOUS_THINGS[topic], places + 2 * AMBIGUOUS_PLACES[topic]
    )
    pairs: list[Pair] = []
    for _ in range(pick(random, (3, 4, 5))):
        if grammar.chance(0.5):
            pairs.append(render(grammar.sentence(), register))
        else:
            gender = pick(random, GENDERS)
            pairs.append(render(grammar.antecedent(gender), register))
            pairs.append(render(grammar.anaphor(gender), register, gender))
    return Section(heading, topic, pairs)
