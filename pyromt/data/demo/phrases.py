"""Phrases built in both languages at once, from which the links and the tree are read off."""

from dataclasses import dataclass, field

from .lexicon import Gender, Register


@dataclass(frozen=True)
class Pair:
    """A synthetic sentence pair, space-tokenised, with the truth behind it."""

    english: str
    german: str
    register: Register
    renderings: dict[Register, str] = field(hash=False)  # equal if no register shows
    links: frozenset[tuple[int, int]]  # (English word, word of `german`), from 0
    tree: str  # Penn-style brackets over the English
    pronoun: Gender | None = None  # the translation of "it"


@dataclass(slots=True, eq=False)
class Unit:
    """Words that translate one another. Each side may hold none, one or several."""

    english: str
    du: str
    sie: str


@dataclass(slots=True)
class Phrase:
    """The same units in English order and in German order."""

    brackets: str  # the English tree, with %s for each word
    english: list[Unit]
    german: list[Unit]


def word(tag: str, english: str, du: str, sie: str | None = None) -> Phrase:
    units = [Unit(english, du, du if sie is None else sie)]
    return Phrase(f"({tag} %s)" * (english.count(" ") + 1), units, units)


def node(label: str, *children: Phrase, german: list[Unit] | None = None) -> Phrase:
    """Join phrases under one label. The German follows the English order unless it is given."""
    brackets, english, in_order = "", [], []
    for child in children:
        brackets += child.brackets
        english += child.english
        in_order += child.german
    return Phrase(f"({label} {brackets})", english, in_order if german is None else german)


def capitalised(text: str) -> str:
    return text[0].upper() + text[1:]


def links(sentence: Phrase, register: Register) -> frozenset[tuple[int, int]]:
    """Link every English word of a unit to every German word of that unit."""
    positions: dict[Unit, list[int]] = {}
    english_units = [unit for unit in sentence.english for _ in unit.english.split()]
    for i, unit in enumerate(english_units):
        positions.setdefault(unit, []).append(i)
    informal = register == "du"
    german_units = [
        unit for unit in sentence.german for _ in (unit.du if informal else unit.sie).split()
    ]
    return frozenset(
        [(i, j) for j, unit in enumerate(german_units) for i in positions.get(unit, ())]
    )


def render(sentence: Phrase, register: Register, pronoun: Gender | None = None) -> Pair:
    english = capitalised(" ".join([unit.english for unit in sentence.english]))
    renderings: dict[Register, str] = {
        "du": capitalised(" ".join([unit.du for unit in sentence.german if unit.du])),
        "Sie": capitalised(" ".join([unit.sie for unit in sentence.german if unit.sie])),
    }
    tree = sentence.brackets.replace(")(", ") (") % tuple(english.split())
    german = renderings[register]
    return Pair(english, german, register, renderings, links(sentence, register), tree, pronoun)
