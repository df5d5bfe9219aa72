"""Texts with a label each, read from a table or from sentiment trees."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pyromt.data.text import File, clean, name_of, read_lines
from pyromt.data.trees import TOP, Tree, trees_in
from pyromt.errors import UserError

_SENTIMENT_TREE = re.compile(r"\(\d+( +\(\d+( .*)?| +[^\s()]+\))?")
_QUOTED = re.compile('"(?:[^"]|"")*+"')
_SEPARATORS = {",": "a comma", ";": "a semicolon", "\t": "a tab"}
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
    return [*filter(None, read_rows(file, encoding))]


def read_rows(file: File, encoding: str = "utf-8") -> list[Labelled | None]:
    """The same, with None for each blank row that would otherwise shift a later example."""
    name = name_of(file)
    lines = [*read_lines(file, encoding, partial(clean, keep_tabs=True))]
    first = next(filter(str.strip, lines), "").strip()
    if _SENTIMENT_TREE.fullmatch(first):
        return [*map(_of_tree, trees_in(lines, name))]
    if ".csv" in Path(name.lower()).suffixes:
        separator = next((c for c in _QUOTED.sub("", first) if c in _SEPARATORS), ",")
        rows = _csv_rows(lines, name, separator)
        between = f"{_SEPARATORS[separator]}, with quotes around a text that holds one"
    else:
        rows, between = _tsv_rows(lines), "a tab (or a comma, if the file's name ends in .csv)"
    rows = [*rows]
    if not (found := _of_table([row for row in rows if any(row[1])], name, between)):
        raise UserError(f"{name} holds no labelled text.")
    last = max(found)
    return [found.get(n) for n, cells in rows if n in found or (n < last and not any(cells))]


def _of_table(rows: list[Row], name: str, between: str) -> dict[int, Labelled]:
    """By line number."""
    header = _header(rows)
    label, text = header or (0, 1)
    width, found = len(rows[0][1]) if header else 2, {}
    for number, cells in rows:
        if header and cells == rows[0][1]:  # files that were joined repeat it
            continue
        if len(cells) <= max(label, text) or any(cells[width:]) or not cells[label]:
            raise UserError(
                f"{name}, line {number}: expected a label and a text, parted by {between}. For "
                "more columns, add a header that names `label` and `text`."
            )
        if None not in _columns(cells[:2]) and not header:
            raise UserError(f"{name}, line {number} looks like a header. Remove what is above it.")
        found[number] = Labelled(cells[label], cells[text])
    if found and not header:
        _check_columns([*found.values()], name, rows[0][0])
    return found


def _header(rows: list[Row]) -> tuple[int, int] | None:
    """The columns of the label and the text, if the first row names them."""
    head = rows[0][1] if rows else []
    label, text = _columns(head)
    if label is not None and text is None and len(head) == 2:
        # It may instead be an example whose label is "topic".
        recurs = any(cells[label : label + 1] == [head[label]] for _, cells in rows[1:])
        return None if recurs or len(head[1 - label].split()) > 2 else (label, 1 - label)
    return None if label is None or text is None else (label, text)


def _tsv_rows(lines: Iterable[str]) -> Iterator[Row]:
    """Quotes are text, unless all of them are as a spreadsheet would write them."""
    rows = [[*map(clean, line.split("\t"))] for line in lines]
    if all(_QUOTED.fullmatch(cell) for cells in rows for cell in cells if '"' in cell):
        rows = [[c[1:-1].replace('""', '"') if '"' in c else c for c in cells] for cells in rows]
    return enumerate(rows, 1)


def _csv_rows(lines: Iterable[str], name: str, separator: str) -> Iterator[Row]:
    ended = (line.replace("\r", " ") + "\n" for line in lines)
    reader, start = csv.reader(ended, delimiter=separator, strict=True, skipinitialspace=True), 1
    try:
        for cells in reader:
            yield start, [clean(cell.replace("\n", " ")) for cell in cells]
            start = reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{name}, line {start}: this is not CSV ({error}). Check its quotes."
        ) from None


def _columns(cells: list[str]) -> list[int | None]:
    head = [cell.lower() for cell in cells]
    return [
        next((head.index(name) for name in names if name in head), None)
        for names in (_LABEL_HEADS, _TEXT_HEADS)
    ]


def _check_columns(found: list[Labelled], name: str, first_line: int) -> None:
    """Without a header, a swap or an unknown header would silently give the wrong labels."""
    labels = Counter(each.label for each in found)
    if not found[0].text and labels[found[0].label] == 1:
        raise UserError(f"{name}, line {first_line} has no text. If it is a title, remove it.")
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
