"""The reference job, and running one side of a comparison in a process of its own."""

import os
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyromt import Corpus
from pyromt.data.text import read_lines

NETWORK: dict[str, Any] = {
    "layers": 3,
    "width": 256,
    "feed_forward": 1024,
    "dropout": 0.1,
    "word_dropout": 0.0,
    "label_smoothing": 0.1,
}
BATCH_TOKENS = 4096
VOCABULARY = 8000
THREADS = 2
PYROMT = sys.executable, "-m", "pyromt"
PEERS = Path(__file__).parent / "peers"
# The peers get what `pyromt fit` sets for itself.
TUNED_MALLOC = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "4000000000"}
# A child's peak memory starts at its parent's, so a small process stands between them.
_LAUNCHER = """import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
print("\\n", resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, end="")
sys.exit(status)"""


@dataclass(frozen=True)
class Job:
    """Multi30k de-en, as text for pyromt and as the same pieces for the peers."""

    multi30k: Path
    scratch: Path

    def text(self, split: str) -> list[Path]:
        return [self.multi30k / f"{split}.{language}.gz" for language in ("de", "en")]

    def pieces(self, split: str) -> list[Path]:
        return [self.scratch / f"{split}.{language}" for language in ("de", "en")]

    @property
    def vocabulary(self) -> Path:
        return self.scratch / "pieces"

    def prepare(self) -> Corpus:
        corpus = Corpus.read(*self.text("train")).encode(VOCABULARY)
        vocabulary = corpus.vocabulary
        # The peers split on white space, so none may stay inside a piece.
        names = ["_".join(f"<{vocabulary.piece(i)}>".split())[1:-1] for i in range(len(vocabulary))]
        write_lines(self.vocabulary, names)
        for split in ("train", "val"):
            for text, pieces in zip(self.text(split), self.pieces(split), strict=True):
                encoded = vocabulary.encode(list(read_lines(text)))
                write_lines(pieces, (" ".join(names[i] for i in ids[:-1]) for ids in encoded))
        return corpus


def write_lines(file: Path, lines: Iterable[str]) -> None:
    file.write_bytes("".join(f"{line}\n" for line in lines).encode())


def run(*command: Any, **environment: str) -> tuple[str, float]:
    """A command's last line of output, and its peak memory in megabytes."""
    environment = os.environ | {"OMP_NUM_THREADS": str(THREADS)} | environment
    launch = [sys.executable, "-c", _LAUNCHER, *map(str, command)]
    result = subprocess.run(launch, capture_output=True, env=environment)
    if result.returncode:
        raise RuntimeError(result.stderr.decode())
    output, _, kilobytes = result.stdout.decode().rpartition("\n")
    return output.rstrip("\n").rpartition("\n")[2], int(kilobytes) / 1024
