"""The one line reader."""

import bz2
import gzip
import io
import lzma
import re
import sys
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from functools import partial
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any

from pyromt.errors import UserError, name_lines
from pyromt.messages import log

File = str | PathLike[str]

MAX_CHARACTERS = 100_000
PACKED: dict[str, Any] = {".gz": gzip.open, ".xz": lzma.open, ".bz2": bz2.open}
# Bytes that did not decode come back as lone surrogates; NUL is how UTF-16 looks as UTF-8.
_UNDECODED = re.compile("[\x00\ud800-\udfff]")


def clean(line: str, keep_tabs: bool = False) -> str:
    """The form in which every system sees a line: composed accents, no space at the ends."""
    return unicodedata.normalize("NFC", line.strip(" \r\n\ufeff" if keep_tabs else " \t\r\n\ufeff"))


class Cleaned(list[str]):
    """Lines that have been checked and cleaned, so that it need not be done again."""

    files: Sequence[tuple[str, int]] = ()
    """Any that they were read from, in order, each with its number of lines."""

    @classmethod
    def of(cls, lines: Iterable[str]) -> Cleaned:
        return lines if isinstance(lines, Cleaned) else cls(clean_lines(lines))

    @classmethod
    def read(
        cls, *files: File, encoding: str = "utf-8", tidy: Callable[[str], str] = clean
    ) -> Cleaned:
        """The files' lines, end to end."""
        check_one_stdin(files)
        lines = cls()
        for file in files:
            before = len(lines)
            lines += read_lines(file, encoding, tidy)
            lines.files = [*lines.files, (name_of(file), len(lines) - before)]
        return lines

    def where(self, numbers: Sequence[int]) -> str:
        """For a message, such as "lines 3, 8 of a.txt". Each file counts from 1."""
        places, before = [], 0
        for name, count in self.files:
            if own := [number - before for number in numbers if 0 < number - before <= count]:
                places.append(f"{name_lines(own)} of {name}")
            before += count
        return "; ".join(places) or name_lines(numbers)


def clean_lines(lines: Iterable[str]) -> Iterator[str]:
    """Gives sentences passed from Python the same treatment as a file's lines."""
    if isinstance(lines, str | PathLike):
        raise UserError("Pass a list of sentences, such as [sentence], not one string or path.")
    for number, line in enumerate(lines, 1):
        if not isinstance(line, str) or _UNDECODED.search(line):
            raise UserError(f"Line {number} is not text: {line!r:.60}.")
        _check_length(line, f"Line {number}")
        yield clean(line)


def read_lines(
    file: File,
    encoding: str = "utf-8",
    tidy: Callable[[str], str] = clean,
    limit: int = MAX_CHARACTERS,
) -> Iterator[str]:
    """Yields a file's cleaned lines. Only \\n ends a line; "-" is stdin; `PACKED` is unpacked."""
    name, number = name_of(file), 0
    try:
        with _open(file, encoding) as stream:
            while line := stream.readline(limit + 2):
                number += 1
                if found := _UNDECODED.search(line):
                    if found[0] == "\x00":
                        raise UserError(
                            f"{name}, line {number}: this holds a NUL character. Remove it, or if "
                            "the file is UTF-16, give --encoding utf-16-le or utf-16-be."
                        )
                    raise UnicodeError
                if number == 1 and not line.endswith("\n") and "\r" in line.rstrip("\r"):
                    raise UserError(
                        f"{name} ends its lines with carriage returns (\\r) alone. "
                        "Save it with LF or CRLF line ends."
                    )
                _check_length(line, f"{name}, line {number}", limit)
                yield tidy(line)
    except UnicodeError:
        raise UserError(
            f"{name}, line {max(number, 1)}: this is not {encoding} text. Name the file's "
            "encoding, such as --encoding cp1252 or --encoding utf-16."
        ) from None
    except LookupError:
        raise UserError(f"--encoding {encoding} is unknown. Try utf-8, cp1252 or utf-16.") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise UserError(f"Cannot read {name}: {getattr(error, 'strerror', '') or error}.") from None
    if number == 0:
        raise UserError(f"{name} is empty.")


def read_text(file: File, encoding: str = "utf-8") -> str:
    """A whole file, such as JSON, which may be one long line."""
    return "\n".join(read_lines(file, encoding, limit=10_000 * MAX_CHARACTERS))


def read_ids(file: File | None, encoding: str = "utf-8") -> list[str] | None:
    """Each line's document, and after a tab any section heading."""
    if file is None:
        return None
    ids = Cleaned.read(file, encoding=encoding, tidy=partial(clean, keep_tabs=True))
    for separator in ",;":
        if number := _first_lost_section(ids, separator):
            log.warning(
                f"{name_of(file)}, line {number}: all of {ids[number - 1][:60]!r} is taken as the "
                f"id, so a document begins here. If a heading follows {separator!r}, put a tab in "
                "its place."
            )
    return ids


def read_aligned(files: Sequence[File], encoding: str = "utf-8") -> list[list[str]]:
    """Reads files whose lines belong together."""
    check_one_stdin(files)
    sides: list[list[str]] = [Cleaned.read(file, encoding=encoding) for file in files]
    check_aligned(sides, [*map(name_of, files)])
    return sides


def name_of(file: File) -> str:
    return "stdin" if file == "-" else str(file)


def check_one_stdin(files: Iterable[object]) -> None:
    if sum(isinstance(file, str) and file == "-" for file in files) > 1:
        raise UserError('Only one of the files can be "-", which is stdin.')


def check_aligned(sides: Sequence[Sized], names: Sequence[str]) -> None:
    for side, name in zip(sides, names, strict=True):
        if len(side) != len(sides[0]):
            raise UserError(
                f"{names[0]} has {len(sides[0]):,} lines but {name} has {len(side):,}. "
                "They must match line for line."
            )


def _first_lost_section(ids: list[str], separator: str) -> int | None:
    """Where a tab in the separator's place would keep a document whole. A title may hold one."""
    named = [(number, name.strip()) for number, name in enumerate(ids, 1) if name.strip()]
    if all(separator in name and "\t" not in name for _, name in named):
        for (_, last), (number, name) in pairwise(named):
            if name != last and name.partition(separator)[0] == last.partition(separator)[0]:
                return number
    return None


def _open(file: File, encoding: str) -> io.TextIOWrapper:
    if file == "-":
        raw = open(sys.stdin.fileno(), "rb", closefd=False)  # noqa: SIM115
    else:
        raw = PACKED.get(Path(file).suffix.lower(), open)(file, "rb")
    return io.TextIOWrapper(raw, encoding, errors="surrogateescape", newline="\n")


def _check_length(line: str, where: str, limit: int = MAX_CHARACTERS) -> None:
    if len(line) > limit and len(line.removesuffix("\n").removesuffix("\r")) > limit:
        raise UserError(
            f"{where} passes the limit of {limit:,} characters a line. "
            "Split the text into sentences."
        )
