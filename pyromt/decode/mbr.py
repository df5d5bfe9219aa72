"""Minimum Bayes risk: the candidate that is most like the samples (Eikema and Aziz 2020)."""

import runpy
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path

import numpy as np

from pyromt.data.text import Cleaned
from pyromt.decode.options import MOST_CANDIDATES, Utility
from pyromt.errors import UserError
from pyromt.metrics.utilities import UTILITIES, Lines, Scores
from pyromt.settings import Count, check


def mbr(
    candidates: Iterable[str],
    references: Iterable[str] | None = None,
    utility: Utility = "chrf",
    shortlist: int | None = None,
    proxy: Utility = "chrf",
) -> str:
    """The candidate with the best mean utility against `references`, by default the candidates.

    Duplicates among the references count. With `shortlist`, the utility judges only that many
    candidates, the best under `proxy`. The first of equals wins, and a blank only among blanks.
    """
    candidates = Cleaned.of(candidates)
    counts = Counter(candidates if references is None else Cleaned.of(references))
    if not (candidates and counts):
        raise UserError("MBR needs at least one candidate and one reference.")
    rivals, pairwise = list(dict.fromkeys(filter(str.strip, candidates))), find_utility(utility)
    if max(len(rivals), len(counts)) > MOST_CANDIDATES:
        raise UserError(f"MBR's limit is {MOST_CANDIDATES:,} different lines for one source.")
    weights = np.array([*counts.values()])

    def ranked(score: Callable[[Lines, Lines], Scores]) -> np.ndarray:
        totals = (score(rivals, [*counts]) * weights).sum(1)
        # Rounded, or the order of the sums would decide between equals.
        return np.argsort(-totals.astype(np.float32), kind="stable")

    if shortlist is not None:
        check("shortlist", shortlist, Count)
        if shortlist < len(rivals):
            rivals = [rivals[row] for row in sorted(ranked(find_utility(proxy))[:shortlist])]
    if len(rivals) < 2:
        return rivals[0] if rivals else ""
    return rivals[ranked(pairwise)[0]]


def find_utility(utility: Utility) -> Callable[[Lines, Lines], Scores]:
    """From a name, a function of a hypothesis and a reference, or "FILE.py:function"."""
    if callable(utility):
        return utility if utility in UTILITIES.values() else partial(_each_pair, utility)  # type: ignore
    if utility.lower() in UTILITIES:
        return UTILITIES[utility.lower()]
    file, _, name = utility.rpartition(":")
    if not Path(file).is_file():
        known = ", ".join(UTILITIES)
        raise UserError(
            f"There is no utility {utility!r}. Give FILE.py:function, or one of {known}."
        )
    return partial(_each_pair, _function_in(Path(file).resolve(), name, Path(file).stat().st_mtime))


@cache
def _function_in(file: Path, name: str, _changed: float) -> Callable[[str, str], float]:
    sys.path.append(str(file.parent))  # it may import the files beside it, as a script could
    try:
        function = runpy.run_path(str(file)).get(name)
    except Exception as error:
        raise UserError(f"Cannot load {file}: {type(error).__name__}: {error}") from error
    if not callable(function):
        raise UserError(f"{file} has no function {name!r}.")
    return function  # type: ignore


def _each_pair(
    utility: Callable[[str, str], float], hypotheses: Lines, references: Lines
) -> Scores:
    try:
        scores = np.array([[float(utility(h, r)) for r in references] for h in hypotheses])
    except Exception as error:
        raise UserError(
            f"The utility must give a number for a hypothesis and a reference, but raised "
            f"{type(error).__name__}: {error}"
        ) from error
    if not np.isfinite(scores).all():
        raise UserError("The utility gave a score that is not finite.")
    return scores
