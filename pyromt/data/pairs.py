"""Sentence pairs as an aligner sees them: the user's own tokens, from two files or one."""

import re
from collections.abc import Sequence
from functools import partial

from pyromt.data.text import Cleaned, File, clean, name_of, read_aligned, read_lines
from pyromt.errors import UserError

MAX_WORDS = 2000
_BARS = re.compile(r"(?<![^ \t])\|\|\|(?![^ \t])")


def words_of(line: str) -> list[str]:
    """Only ASCII spaces and tabs part words: a no-break space belongs to its word."""
    words = line.replace("\t", " ").split(" ")
    return list(filter(None, words)) if "" in words else words


def read_pairs(files: Sequence[File], encoding: str = "utf-8") -> list[list[str]]:
    """Sources and targets, from two files or from one with ||| or a tab between the sides."""
    if len(files) == 2:
        return read_aligned(files, encoding)
    if len(files) != 1:
        raise UserError(f"Give a source and a target file, or one joint file; not {len(files)}.")
    lines = list(read_lines(files[0], encoding, partial(clean, keep_tabs=True)))
    # One separator serves the whole file, so that the other can be text.
    by_bars = 2 * sum(bool(_BARS.search(line)) for line in lines) >= sum(map(bool, lines))
    sources, targets = Cleaned(), Cleaned()
    for number, line in enumerate(lines, 1):
        sides = _BARS.split(line) if by_bars else _between_tabs(line)
        if len(sides) != 2 and line.strip(" \t"):
            name, separator = name_of(files[0]), "|||" if by_bars else "tab"
            raise UserError(
                f"{name}, line {number}: found {len(sides) - 1} of the separator {separator}. "
                "Write `source ||| target`, or one tab between the sides, or give two files."
            )
        sources.append(clean(sides[0]))
        targets.append(clean(sides[-1]))
    return [sources, targets]


def _between_tabs(line: str) -> list[str]:
    """Tabs that trail the second side part nothing."""
    source, *rest = line.split("\t", 1)
    return [source, *(side for each in rest for side in each.rstrip(" \t").split("\t"))]
