"""Times exact chrF MBR beside fastchrf's pairwise scores, in turn. Needs an idle Linux machine."""

import json
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import tyro
from peers import environment
from reference import PEERS, THREADS, run

import pyromt
from pyromt.data.text import read_lines
from pyromt.metrics.utilities import chrf

DRAWN = 256
TARGETS = {32: 3, 100: 10, 256: 10}


def one_round(groups: list[list[str]], python: Path) -> tuple[float, float]:
    """Our seconds and fastchrf's."""
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_text(json.dumps(groups))
        script = PEERS / "time_fastchrf.py"
        theirs = json.loads(run(python, script, file.name, RAYON_NUM_THREADS=str(THREADS))[0])
    np.testing.assert_allclose(chrf(groups[0], groups[0]), theirs["first"], atol=1e-3)
    start = time.perf_counter()
    for group in groups:
        pyromt.mbr(group)
    return time.perf_counter() - start, theirs["seconds"]


def main(samples: Path, rounds: int = 3) -> None:
    """Prints median pairs a second. fastchrf has two threads, and pyromt uses one.

    Args:
        samples: The output of `pyromt translate --samples 256`.
        rounds: Times to repeat everything.
    """
    lines, python = list(read_lines(samples)), environment.python(Path(".peers"))
    for size, target in TARGETS.items():
        # Without duplicates, which pyromt would skip.
        distinct = (dict.fromkeys(lines[at : at + DRAWN]) for at in range(0, len(lines), DRAWN))
        groups = [list(each)[:size] for each in distinct]
        pairs = sum(len(group) ** 2 for group in groups)
        times = [one_round(groups, python) for _ in range(rounds)]
        ours, theirs = (pairs / median(side) for side in zip(*times, strict=True))
        verdict = "met" if ours >= target * theirs else "MISSED"
        print(
            f"{size} candidates ({pairs / len(groups) / size**2:.0%} of the pairs): {ours:,.0f} "
            f"against {theirs:,.0f}, {ours / theirs:.1f} times; {target} {verdict}"
        )


if __name__ == "__main__":
    tyro.cli(main)
