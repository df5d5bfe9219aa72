"""Times `pyromt fit MODEL` on the demo corpus, for every system. Each has two minutes."""

import tempfile
import time
from pathlib import Path

import tyro
from reference import PYROMT, run

import pyromt
from pyromt.train.run import Run

TARGET = 120


def main(systems: tuple[str, ...] = (), out: Path | None = None) -> None:
    """Prints each system's seconds, and how well it validated.

    Args:
        systems: By default all.
        out: A folder to keep the runs in.
    """
    with tempfile.TemporaryDirectory() as scratch:
        for name in systems or pyromt.catalogue():
            start, folder = time.perf_counter(), Path(out or scratch) / name
            run(*PYROMT, "fit", name, "--out", folder)
            seconds, (metric, _) = time.perf_counter() - start, pyromt.find(name).criterion
            score, late = Run(folder).metrics()[-1][metric], seconds >= TARGET
            print(f"{name}: {seconds:.0f} s{' MISSED' * late}, {metric} {score:.1f}", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
