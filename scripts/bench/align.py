"""Times `pyromt align` beside eflomal, in turn, start-up included. Needs an idle Linux machine."""

import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import tyro
from peers import environment
from reference import PYROMT, run, write_lines

from pyromt.data.text import read_aligned

MOST_MEGABYTES = 1000
# The job, the one that it is divided by, and the most that the ratio of their times should be.
TARGETS = [
    ("all pairs, pyromt", "all pairs, eflomal", 1 / 3),
    ("1,000 pairs, pyromt", "1,000 pairs, eflomal", 1),
    ("all pairs, pyromt", "a tenth, pyromt", 11),
    ("1,000 and a long pair, pyromt", "1,000 pairs, pyromt", 2),
]


def corpora(hansards: Path) -> dict[str, list[list[str]]]:
    sides = read_aligned([hansards / f"hansards.36.2.{language}.gz" for language in "ef"])
    long = [" ".join(" ".join(side[5000:5100]).split()[:500]) for side in sides]
    return {
        "1,000 pairs": [side[:1000] for side in sides],
        "1,000 and a long pair": [[*a[:1000], b] for a, b in zip(sides, long, strict=True)],
        "a tenth": [side[: len(side) // 10] for side in sides],
        "all pairs": sides,
    }


def main(hansards: Path, rounds: int = 3, peers: Path = Path(".peers")) -> None:
    """
    Args:
        hansards: The English-French data of the HLT-NAACL 2003 shared task.
        rounds: Times to repeat each job. The table has their median.
        peers: The folder of the peers' environment.
    """
    eflomal = environment.python(peers).with_name("eflomal-align")
    ours = [*PYROMT, "align"]
    subprocess.run(ours, input=b"a ||| b", check=True, capture_output=True)  # compiles the kernels
    seconds, megabytes = defaultdict(list), defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        x, y, forward, reverse = (Path(folder) / name for name in "xyfr")
        commands = {
            "eflomal": [eflomal, "-s", x, "-t", y, "-f", forward, "-r", reverse, "--overwrite"],
            "pyromt": [*ours, x, y],
        }
        for name, sides in corpora(hansards).items():
            for file, lines in zip((x, y), sides, strict=True):
                write_lines(file, lines)
            for tool, command in [*commands.items()] * rounds:
                started = time.monotonic()
                megabytes[job := f"{name}, {tool}"].append(run(*command)[1])
                seconds[job].append(time.monotonic() - started)
                print(f"{job}: {seconds[job][-1]:.1f} s, {megabytes[job][-1]:,.0f} MB", flush=True)
    for job, other, most in TARGETS:
        ratio = median(seconds[job]) / median(seconds[other])
        print(f"{job} / {other}: {ratio:.2f}, target {most:.2f}, {_verdict(ratio <= most)}")
    peak = max(megabytes["all pairs, pyromt"])
    print(
        f"Peak memory: {peak:,.0f} MB, target {MOST_MEGABYTES:,}, {_verdict(peak < MOST_MEGABYTES)}"
    )


def _verdict(met: bool) -> str:
    return "met" if met else "MISSED"


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
