"""`pyromt mbr`, which needs no model."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from typing import Annotated

from tyro.conf import Positional, arg

from pyromt.cli.flags import parse
from pyromt.data.text import Cleaned, check_one_stdin, name_of, read_lines
from pyromt.errors import UserError
from pyromt.settings import Count, check

_WITH_SCORES = re.compile(r"\d+ \|\|\| |-?\d+\.\d+\t")


@dataclass(kw_only=True)
class MBR:
    """Choose one line from each N by minimum Bayes risk."""

    file: Positional[Annotated[str, arg(metavar="[FILE]")]] = "-"
    """N consecutive candidates for each source. By default stdin."""
    n: Annotated[int, arg(aliases=["-n"])]
    """Candidates a source."""
    utility: str = "chrf"
    """chrf, bleu, meteor, unigram, skip-bigram, or FILE.py:function."""
    references: str | None = None
    """A file of pseudo-references. By default the candidates are their own."""
    m: Annotated[int | None, arg(aliases=["-m"])] = None
    """Pseudo-references a source. By default N."""
    shortlist: int | None = None
    """Give the utility only this many candidates, the best under --proxy."""
    proxy: str = "chrf"
    """A cheaper utility."""
    encoding: str = "utf-8"
    """Encoding of the input. Output is UTF-8."""


def mbr_(arguments: list[str]) -> None:
    flags = parse(MBR, "mbr", arguments)
    from pyromt.decode.mbr import find_utility, mbr

    for utility in (flags.utility, flags.proxy):
        find_utility(utility)
    if flags.m is not None and not flags.references:
        raise UserError("-m goes with --references.")
    if flags.proxy != MBR.proxy and flags.shortlist is None:
        raise UserError("--proxy goes with --shortlist.")
    check_one_stdin([flags.file, flags.references])
    files = [_groups(flags.file, "n", flags.n, flags.encoding)]
    if flags.references:
        size = flags.n if flags.m is None else flags.m
        files.append(_groups(flags.references, "m", size, flags.encoding))
    for number, groups in enumerate(zip_longest(*files), 1):
        if None in groups:
            raise UserError(f"One of the two files ends before source {number:,}. Check -n and -m.")
        references = groups[1] if flags.references else None
        print(mbr(groups[0], references, flags.utility, flags.shortlist, flags.proxy))


def _checked_start(first: list[str], rest: Iterator[str], name: str, size: int) -> Iterator[str]:
    """Refuses two layouts that would give wrong choices, and gives the rest of the lines back."""
    if all(_WITH_SCORES.match(line) for line in first):
        raise UserError(
            "These lines have numbers beside their text. Cut the file to the text alone."
        )
    ahead = [*islice(rest, size + 2)]
    if size > 1 and all(first) and [*map(bool, ahead)] == [False, *[True] * size, False]:
        raise UserError(f"Blank lines part these groups. Remove them, to leave -{name} lines each.")
    return chain(ahead, rest)


def _groups(file: str, name: str, size: int, encoding: str) -> Iterator[Cleaned]:
    check(name, size, Count)
    lines, count = read_lines(file, encoding), 0
    while group := Cleaned(islice(lines, size)):
        if not count:
            lines = _checked_start(group, lines, name, size)
        count += len(group)
        if len(group) < size:
            if not any(group):  # stray blank lines at the end
                return
            raise UserError(
                f"{name_of(file)} has {count:,} lines, which is not a multiple "
                f"of -{name} {size}, so any choices above may mix sources."
            )
        yield group
