"""Diagnostic classifiers: what can be read from z, and whether a plain state shows it as well."""

from collections.abc import Hashable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from pyromt.data.text import Cleaned, check_aligned
from pyromt.errors import UserError
from pyromt.messages import quietly
from pyromt.metrics.bootstrap import paired_difference
from pyromt.systems.autoencoder import Autoencoder
from pyromt.systems.text import TextSystem

_FOLDS = 5


def probe(
    system: Autoencoder,
    lines: Sequence[str],
    labels: Sequence[Hashable],
    control: TextSystem | None = None,
    groups: Sequence[Hashable] | None = None,
) -> dict[str, Any]:
    """Cross-validated accuracy, in percent, of logistic regression from each line's code.

    The control reads the mean encoder state of `control`, or of the system itself without z.
    Lines of one group stay in one fold; by default, a group is a line and its copies.
    """
    lines = Cleaned.of(lines)
    given: Any = [lines, labels, lines if groups is None else groups]
    check_aligned(given, ["the text", "the labels", "the groups"])
    rows = [row for row, line in enumerate(lines) if line]
    classes, folds = (_numbered([column[row] for row in rows]) for column in given[1:])
    sizes = [len({*folds[classes == label]}) for label in {*classes}]
    if len(sizes) < 2 or min(sizes) < _FOLDS:
        raise UserError(f"A probe needs two or more classes, each with {_FOLDS} different lines.")
    codes = system.codes(lines)
    with nullcontext() if control else quietly():  # it has just named its long lines
        features = codes, (control or system).states(lines)
    own, plain = (_predict(each[rows], classes, folds) == classes for each in features)
    sides = [np.stack([right, np.ones_like(right)], 1).astype(int) for right in (own, plain)]
    gain = paired_difference(lambda sums: 100 * float(sums[0] / sums[1]), sides[0], sides[1])
    return {
        "accuracy": 100 * float(own.mean()),
        "control_accuracy": 100 * float(plain.mean()),
        "majority_accuracy": 100 * float(np.bincount(classes).max() / len(classes)),
        "gain": gain.value,
        "gain_low": gain.low,
        "gain_high": gain.high,
    }


def _numbered(values: Sequence[Hashable]) -> np.ndarray:
    numbers: dict[Hashable, int] = {}
    values = [v.item() if isinstance(v, Tensor) else v for v in values]  # tensors hash by identity
    return np.array([numbers.setdefault(value, len(numbers)) for value in values], int)


def _predict(features: np.ndarray, classes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000))
    folds = StratifiedGroupKFold(_FOLDS, shuffle=True, random_state=0)
    return np.asarray(cross_val_predict(classifier, features, classes, groups=groups, cv=folds))
