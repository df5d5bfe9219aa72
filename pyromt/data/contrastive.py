"""Contrastive sets, in the layouts that their authors published."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pyromt.data.demo import Split, documents
from pyromt.data.demo.lexicon import GENDERS
from pyromt.data.text import Cleaned, File, read_aligned, read_text
from pyromt.errors import UserError

Case = tuple[tuple[str, str], ...]
"""Sentence pairs in order. The last is judged, and the others are its context."""

_PRONOUN_FILES = ("*context.src*", "*context.trg*", "*current.src*", "*current.trg*")
_LAYOUTS = (
    "Give a .json file of DiscEvalMT or of the English-Russian consistency sets, the folder of the "
    "English-French pronoun set, or four files: the context's source and target, then the "
    "sentences', with right and wrong in turn."
)


class Item(NamedTuple):
    cases: tuple[Case, ...]
    """The right one, then the wrong ones."""
    groups: tuple[str, ...] = ()
    """Its category and its distance, where the set gives them."""

    @classmethod
    def of(cls, sources: Sequence[str], targets: Sequence[Sequence[str]], *groups: str) -> Item:
        """From the source sentences, and each candidate's translations of them all."""
        cases, sources = [], Cleaned.of(sources)
        for target in map(Cleaned.of, targets):
            if not sources or len(target) != len(sources):
                raise UserError(
                    f"The source has {len(sources)} sentence(s), and a translation {len(target)}."
                )
            *context, last = zip(sources, target, strict=True)
            cases.append((*filter(any, context), last))
        if len(cases) < 2 or not all(all(case[-1]) for case in cases):
            raise UserError("An item needs a sentence, a right translation and a wrong one.")
        return cls(tuple(cases), groups)


def read_contrastive(*files: File, encoding: str = "utf-8") -> list[Item]:
    if len(files) == 1 and Path(files[0]).is_dir():
        found = [sorted(Path(files[0]).glob(pattern)) for pattern in _PRONOUN_FILES]
        if any(len(each) != 1 for each in found):
            patterns = ", ".join(_PRONOUN_FILES)
            raise UserError(f"{files[0]} needs one file for each of {patterns}. {_LAYOUTS}")
        files = tuple(each[0] for each in found)
    if len(files) == 4:
        return [*_in_turn(read_aligned(files, encoding), files[2])]
    if len(files) != 1:
        raise UserError(_LAYOUTS)
    name, text, items = files[0], read_text(files[0], encoding), []
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{name} is not JSON ({error}). {_LAYOUTS}") from None
    try:
        for item in _blocks(content) if isinstance(content, dict) else _joined_by_eos(content):
            items.append(item)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        fault = f"It has no {error}." if isinstance(error, KeyError) else "It is misshapen."
        fault = error if isinstance(error, UserError) else f"{fault} {_LAYOUTS}"
        raise UserError(f"{name}, item {len(items) + 1}: {fault}") from None
    if not items:
        raise UserError(f"{name} has no items.")
    return items


def demo_pronouns(split: Split = "test") -> list[Item]:
    """Each synthetic "it" as er, sie and es, after the sentence that decides it. Chance is 1/3."""
    items = []
    for section in (section for each in documents(split) for section in each.sections):
        for before, pair in zip(section.pairs, section.pairs[1:], strict=False):
            if right := pair.pronoun:
                genders = sorted(GENDERS, key=lambda gender: gender != right)
                versions = (pair.german.replace(f" {right} ", f" {each} ") for each in genders)
                targets = [(before.german, version) for version in versions]
                items.append(Item.of((before.english, pair.english), targets, right))
    return items


def _in_turn(sides: list[list[str]], name: File) -> Iterator[Item]:
    lines = [*zip(*sides, strict=True)]
    for number in range(0, len(lines), 2):
        pair = lines[number : number + 2]
        if len(pair) < 2 or pair[0][::2] != pair[1][::2] or not all(all(e[2:]) for e in pair):
            raise UserError(
                f"{name}, line {number + 1}: the next line should have the same source, with "
                f"another translation. {_LAYOUTS}"
            )
        yield Item.of(pair[0][::2], [each[1::2] for each in pair])


def _blocks(blocks: dict[str, Any]) -> Iterator[Item]:
    """Bawden et al. (2018). Anaphora's examples share a source, and lexical choice's do not."""
    for block in blocks.values():
        shared = ({"src": block["src"], "trg": each} for each in block.get("trg", ()))
        for example in shared if "trg" in block else block["examples"]:
            each = example["trg"]
            kind = "semi-correct" if "semi-correct" in each else "correct"
            groups = [kind] * ("trg" in block)
            groups += [str(part["type"]) for part in (block, each) if "type" in part]
            yield Item.of(example["src"], [each[kind], each["incorrect"]], *groups)


def _joined_by_eos(entries: list[Any]) -> Iterator[Item]:
    """Voita et al. (2019)."""
    for entry in entries:
        targets = [target.split(" _eos ") for target in entry["dst"]]
        if (right := entry["true_ind"]) not in range(len(targets)):
            raise UserError(f"true_ind is {right!r:.20}, but counts the candidates from 0.")
        targets.insert(0, targets.pop(right))
        distance = [f"distance_{entry['ctx_dist']}"] if "ctx_dist" in entry else []
        yield Item.of(entry["src"].split(" _eos "), targets, *distance)
