"""Times `pyromt report` on WMT22's nine German-English systems, with two sizes of training text."""

import random
import tempfile
import time
from pathlib import Path

import tyro
from reference import PYROMT, run

from pyromt.data.text import read_lines

LINES = 1_000_000


def main(wmt22: Path, ntrex: Path, hansards: Path) -> None:
    """Prints the time and the peak memory of each, beside its target.

    Args:
        wmt22: A folder with WMT22's generaltest2022.de-en.*.en.gz.
        ntrex: A folder with NTREX-128's newstest2019-src.eng.txt.
        hansards: A file of English. The million lines each join the halves of two of its own.
    """
    stem, generator = "generaltest2022.de-en", random.Random(0)
    systems = [f"{file.name.split('.')[3]}={file}" for file in sorted(wmt22.glob(f"{stem}.hyp.*"))]
    english = [line.split() for line in read_lines(hansards)]
    with tempfile.TemporaryDirectory() as scratch:
        with (large := Path(scratch) / "large").open("w", encoding="utf-8") as stream:
            for _ in range(LINES):
                first, last = generator.sample(english, 2)
                print(*first[: len(first) // 2], *last[len(last) // 2 :], file=stream)
        for train, target in {ntrex / "newstest2019-src.eng.txt": 60, large: 300}.items():
            start = time.perf_counter()
            _, megabytes = run(
                *(*PYROMT, "report", "--train", train, "--system", *systems),
                *("--reference", wmt22 / f"{stem}.ref.A.en.gz", "--out", f"{scratch}/{target}"),
            )
            seconds = time.perf_counter() - start
            print(f"{train.name}: {seconds:.0f} s (target {target} s), {megabytes:,.0f} MB")


if __name__ == "__main__":
    tyro.cli(main)
