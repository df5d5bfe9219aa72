"""Texts with a label each, read from a table or from sentiment trees."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pyromt.data.text import File, clean, read_lines
from pyromt.data.trees import TOP, Tree, trees_in
from pyromt.errors import UserError

_SENTIMENT_TREE = re.compile(r"\(\d+ (\(\d+ .*|[^\s()]+)\)")
_LABEL_HEADS = ("label", "labels", "class", "category", "sentiment", "topic")
_TEXT_HEADS = ("text", "sentence", "review")
# Chinese and Japanese have no spaces, so each of their characters is a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(f"[{_UNSPACED}]|[^ \t\n{_UNSPACED}]+")

Row = tuple[int, list[str]]


class Labelled(NamedTuple):
    label: str
    text: str
    word_labels: tuple[str, ...] = ()
    """If it came from a tree."""


def read_labelled(file: File, encoding: str = "utf-8") -> list[Labelled]:
    """From CSV, TSV or sentiment trees. The label is first, unless a header names it."""
    name = "stdin" if file == "-" else str(file)
    lines = [*read_lines(file, encoding, partial(clean, keep_tabs=True))]
    if _SENTIMENT_TREE.fullmatch(next(filter(str.strip, lines), "").strip()):
        return [*map(_of_tree, trees_in(lines, name))]
    by_commas = ".csv" in Path(name.lower()).suffixes
    rows = [row for row in _rows(lines, name, by_commas) if any(row[1])]
    if not rows:
        raise UserError(f"{name} holds no labelled text.")
    head = [cell.lower() for cell in rows[0][1]]
    label, text = (_column(head, names) for names in (_LABEL_HEADS, _TEXT_HEADS))
    has_header = label is not None and (text is not None or len(head) == 2)
    if has_header and text is None:  # or it is an example whose label is "topic"
        has_header = not any(cells[label : label + 1] == [head[label]] for _, cells in rows[1:])
    label, width = label if label is not None and has_header else 0, len(head) if has_header else 2
    text = text if text is not None and has_header else 1 - label
    found = []
    for number, cells in rows[has_header:]:
        if len(cells) < max(label, text) + 1 or any(cells[width:]) or not cells[label]:
            separator = (
                "a comma, with quotes around a text that holds one" if by_commas else "a tab"
            )
            raise UserError(
                f"{name}, line {number}: expected a label and a text, parted by {separator}. For "
                "more columns, add a header that names `label` and `text`."
            )
        found.append(Labelled(cells[label], cells[text]))
    if not has_header:
        _check_columns(found, name, rows[0][0])
    return found


def _rows(lines: Iterable[str], name: str, by_commas: bool) -> Iterator[Row]:
    """In a tab-separated file, quotes are text."""
    if not by_commas:
        yield from ((n, [*map(clean, line.split("\t"))]) for n, line in enumerate(lines, 1))
        return
    ended = (line.replace("\r", " ") + "\n" for line in lines)
    reader, start = csv.reader(ended, strict=True, skipinitialspace=True), 1
    try:
        for cells in reader:
            yield start, [clean(cell.replace("\n", " ")) for cell in cells]
            start = reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{name}, line {start}: this is not CSV ({error}). Check its quotes."
        ) from None


def _column(head: list[str], names: tuple[str, ...]) -> int | None:
    return next((head.index(name) for name in names if name in head), None)


def _check_columns(found: list[Labelled], name: str, first_line: int) -> None:
    """Without a header, a swap or an unknown header would silently give the wrong labels."""
    labels = Counter(each.label for each in found)
    if len(labels) > 2 * len({each.text for each in found}) or (
        len(found) > 20 and len(labels) > 0.9 * len(found)
    ):
        raise UserError(
            f"The first column of {name} looks like text. Put the label first, or add a header "
            "that names `label` and `text`."
        )
    lone, others = labels.pop(found[0].label) == 1, labels.values()
    if lone and others and min(others) > 4 and len(found[0].text.split()) == 1:
        raise UserError(
            f"{name}, line {first_line} looks like a header. Name its columns `label` and `text`."
        )


def _of_tree(tree: Tree) -> Labelled:
    label = tree.brackets[0].label
    text = tree.sentence.replace("-LRB-", "(").replace("-RRB-", ")")
    return Labelled(tree.tags[0] if label == TOP else label, text, tree.tags)
