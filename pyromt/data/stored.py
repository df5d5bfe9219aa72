"""Text too large for memory: its lines stay on disk, and what is worked out from them is kept."""

import hashlib
import json
import os
import shutil
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import compress
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import platformdirs

from pyromt.data.encoded import Indices
from pyromt.data.text import PACKED, File, read_lines
from pyromt.errors import UserError
from pyromt.messages import log

LARGE = 100_000_000
"""Bytes of text in a file."""
_PACKING_RATIO = 3
_SIZES = "sizes.json"


def is_large(file: File) -> bool:
    path = Path(file)
    ratio = _PACKING_RATIO if path.suffix.lower() in PACKED else 1
    return path.is_file() and path.stat().st_size * ratio > LARGE


@dataclass(eq=False)
class Stored(Sequence[str]):
    """Some of a file's cleaned lines, in their order."""

    folder: Path
    rows: Indices

    @classmethod
    def read(cls, file: File, encoding: str = "utf-8") -> Stored:
        """A file is known by its bytes, so an edited one is read afresh and a moved one is not."""

        def write(folder: Path) -> None:
            log.info(f"Reading {file}. What is worked out from it is kept in {folder.parent}.")
            with (folder / "lines").open("wb") as stream:
                sizes = (stream.write(f"{line}\n".encode()) for line in read_lines(file, encoding))
                np.save(folder / "starts", np.cumsum(array("q", [0]) + array("q", sizes)))
            if _digest_of_file(file) != digest:
                raise UserError(f"{file} changed while it was read. Start again once it is ready.")

        digest = _digest_of_file(file)
        folder = _kept(_name(digest, encoding.encode()), write)
        return cls(folder, np.arange(len(np.load(folder / "starts.npy", "r")) - 1))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, slice | np.ndarray):
            return Stored(self.folder, self.rows[rows])
        return next(iter(Stored(self.folder, self.rows[[rows]])))

    def __iter__(self) -> Iterator[str]:
        if len(self):
            wanted = np.zeros(self.rows[-1] - self.rows[0] + 1, bool)
            wanted[self.rows - self.rows[0]] = True
            with (self.folder / "lines").open("rb") as stream:
                stream.seek(np.load(self.folder / "starts.npy", "r")[self.rows[0]])
                yield from (line[:-1].decode() for line in compress(stream, wanted.tobytes()))

    @cached_property
    def key(self) -> bytes:
        return _name(self.folder.name.encode(), self.rows.tobytes()).encode()


def remembered(
    texts: Sequence[Sequence[str]], what: bytes, compute: Callable[[], Sequence[np.ndarray]]
) -> Sequence[np.ndarray]:
    """`compute()`, which depends on the texts and `what` alone.

    If one of the texts is stored, so is the result, which comes back memory-mapped.
    """
    if not any(isinstance(text, Stored) for text in texts):
        return compute()

    def write(folder: Path) -> None:
        for number, values in enumerate(compute()):
            np.save(folder / str(number), values)

    keys = (text.key if isinstance(text, Stored) else digest_of(text) for text in texts)
    folder = _kept(_name(what, *keys), write)
    return [np.asarray(np.load(folder / name, "r")) for name in _sizes(folder)]


def digest_of(lines: Iterable[str]) -> bytes:
    digest = hashlib.sha256()
    for line in lines:
        digest.update(f"{line}\n".encode())
    return digest.digest()


def _digest_of_file(file: File) -> bytes:
    with Path(file).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()


@cache
def _code() -> bytes:
    """Of what cleans and encodes text, so that an upgrade takes nothing from an older version."""
    return b"".join(map(_digest_of_file, sorted(Path(__file__).parent.glob("*.py"))))


def _name(*parts: bytes) -> str:
    digests = (hashlib.sha256(part).digest() for part in (_code(), *parts))
    return hashlib.sha256(b"".join(digests)).hexdigest()


def _kept(name: str, write: Callable[[Path], None]) -> Path:
    """Written once, aside, so that neither a kill nor another process sees half of it."""
    root = platformdirs.user_cache_path("pyromt")
    if not _is_whole(root / name):
        with _writing(root), filelock.FileLock(root / f"{name}.lock"):
            if not _is_whole(root / name):
                for remains in (root / name, aside := root / f"{name}.partial"):
                    shutil.rmtree(remains, ignore_errors=True)
                aside.mkdir()
                try:
                    write(aside)
                    sizes = {file.name: file.stat().st_size for file in sorted(aside.iterdir())}
                    (aside / _SIZES).write_text(json.dumps(sizes))
                    for file in aside.iterdir():
                        with file.open("ab") as stream:
                            os.fsync(stream)
                    aside.rename(root / name)
                finally:
                    shutil.rmtree(aside, ignore_errors=True)
    return root / name


def _is_whole(folder: Path) -> bool:
    """Cleaners of old files, and copies that were cut short, leave a part of a folder."""
    try:
        return all((folder / name).stat().st_size == size for name, size in _sizes(folder).items())
    except OSError, ValueError:
        return False


def _sizes(folder: Path) -> dict[str, int]:
    return json.loads((folder / _SIZES).read_bytes())


@contextmanager
def _writing(root: Path) -> Iterator[None]:
    try:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds copies of the user's text
        yield
    except OSError as error:
        raise UserError(
            f"Cannot write to {root}: {error.strerror or error}. Make room there, or name another "
            "folder with XDG_CACHE_HOME."
        ) from None
