"""Start-up, memory and throughput on four million pairs, and translating a million lines."""

import random
import tempfile
from functools import partial
from itertools import islice
from pathlib import Path

import tyro
from reference import PYROMT, run

from pyromt.data.text import read_aligned, read_lines
from pyromt.train.run import Run

SMALL, STEPS = 40_000, 200


def spliced(pairs: list[list[list[str]]], count: int, stem: Path) -> list[Path]:
    """Each pair joins the halves of two real ones, so that hardly any repeats."""
    generator, files = random.Random(count), [stem.with_suffix(each) for each in (".x", ".y")]
    with files[0].open("w", encoding="utf-8") as x, files[1].open("w", encoding="utf-8") as y:
        for _ in range(count):
            for stream, first, last in zip((x, y), *generator.choices(pairs, k=2), strict=True):
                print(" ".join(first[: len(first) // 2] + last[len(last) // 2 :]), file=stream)
    return files


def main(hansards: tuple[Path, Path], pairs: int = 4_000_000, lines: int = 1_000_000) -> None:
    """Prints when the first step ended, pieces a second after it, and peak memory.

    Args:
        hansards: Two aligned files to make the corpora from.
        pairs: In the large corpus.
        lines: To translate, each cut to three words and given two pieces.
    """
    real = [[side.split() for side in pair] for pair in zip(*read_aligned(hansards), strict=True)]
    with tempfile.TemporaryDirectory() as folder:
        command = partial(run, *PYROMT, XDG_CACHE_HOME=str(scratch := Path(folder)))
        large, small, valid = (spliced(real, n, scratch / str(n)) for n in (pairs, SMALL, 10))
        for name, train in {"first": large, "again": large, "small": small}.items():
            flags = "--steps", STEPS, "--log-every", 1, "--out", scratch / name
            _, megabytes = command(
                "fit", "transformer", "--train", *train, "--valid", *valid, *flags
            )
            first, *_, last, _ = Run(scratch / name).metrics()
            rate = (last["tokens"] - first["tokens"]) / (last["seconds"] - first["seconds"])
            print(f"{name}: {first['seconds']:.0f} s, {rate:,.0f} a second, {megabytes:,.0f} MB")
        for count in (lines // 10, lines):
            with (short := scratch / "short").open("w", encoding="utf-8") as stream:
                for line in islice(read_lines(large[0]), count):
                    print(*line.split()[:3], file=stream)
            flags = "--beam", 1, "--max-pieces", 2
            _, megabytes = command("translate", scratch / "small", short, *flags)
            print(f"translating {count:,} lines: {megabytes:,.0f} MB")


if __name__ == "__main__":
    tyro.cli(main)
