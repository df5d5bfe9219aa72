"""Accuracy on a contrastive set."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from pyromt.data.contrastive import Item


def are_right(scores: Sequence[Sequence[float]]) -> list[bool]:
    """A tie is wrong."""
    return [right > max(wrong) for right, *wrong in scores]


def accuracies(items: Sequence[Item], scores: Sequence[Sequence[float]]) -> dict[str, Any]:
    """For all the items and then each group: the percentage, its 95% Wilson interval, the count."""
    from scipy.stats import binomtest  # slow to import

    groups = defaultdict(list)
    for item, right in zip(items, are_right(scores), strict=True):
        for group in ("", *(f".{name}" for name in item.groups)):
            groups[group].append(right)
    metrics: dict[str, Any] = {}
    for group, rights in sorted(groups.items()):
        interval = binomtest(sum(rights), len(rights)).proportion_ci(method="wilson")
        metrics[f"accuracy{group}"] = 100 * sum(rights) / len(rights)
        metrics[f"interval{group}"] = [round(100 * float(end), 1) for end in interval]
        metrics[f"items{group}"] = len(rights)
    return metrics
