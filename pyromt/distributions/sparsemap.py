"""SparseMAP (Niculae et al. 2018): the mixture of structures whose mean is nearest their scores."""

import torch
import torch.nn.functional as F
from torch import Tensor

from pyromt.distributions.structures import Structures, total_scores

_MOST_SEARCHES = 300
_TOLERANCE = 1e-7


def nested_bits(scores: Tensor) -> tuple[Tensor, Tensor]:
    """The closed form for free bits [rows, D]: codes [rows, D + 1, D], and their weights."""
    means, order = scores.clamp(0, 1).sort(dim=1, descending=True, stable=True)
    counts = torch.arange(scores.shape[1] + 1, device=scores.device)
    weights = F.pad(means, (1, 0), value=1) - F.pad(means, (0, 1))
    return (order.argsort(1)[:, None] < counts[:, None]).long(), weights


def active_set(structures: Structures, most: int | None = None) -> tuple[Tensor, Tensor]:
    """Codes [rows, K, P] and their weights. With `most`, a row stops once it holds that many."""
    scores = structures.scores.double()
    with torch.no_grad():
        codes, active = _search(structures, scores, most or _MOST_SEARCHES)
    weights, _ = _solve(_overlaps(codes, codes), total_scores(scores, codes), active)
    return codes, weights.clamp(min=0).to(structures.scores.dtype)


def _search(structures: Structures, scores: Tensor, most: int) -> tuple[Tensor, Tensor]:
    codes, _ = structures.best(scores, 1)
    gram, weights = _overlaps(codes, codes), scores.new_ones(len(scores), 1)
    active = weights > 0
    for searches in range(_MOST_SEARCHES + 1):
        weights, active, level = _descend(gram, total_scores(scores, codes), weights, active)
        shares = weights[:, None].expand_as(codes.mT) * (codes.mT > 0)
        residual = scores.scatter_add(2, (codes.mT - 1).clamp(min=0), -shares)
        new, _ = structures.best(residual, 1)
        better = total_scores(residual, new)[:, 0] > level + _TOLERANCE
        better &= active.sum(1) < most
        if searches == _MOST_SEARCHES or not better.any():
            break
        if (better & active.all(1)).any():
            codes = torch.cat([codes, codes[:, :1]], 1)
            gram, weights = F.pad(gram, (0, 1, 0, 1)), F.pad(weights, (0, 1))
            active = F.pad(active, (0, 1))
        rows = better.nonzero()[:, 0]
        free = active[rows].int().argmin(1)
        codes[rows, free], active[rows, free] = new[rows, 0], True
        gram[rows, free] = gram[rows, :, free] = _overlaps(new[rows], codes[rows])[:, 0]
    return codes, active


def _descend(
    gram: Tensor, scores: Tensor, weights: Tensor, active: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Moves towards the active structures' optimum, dropping any whose weight reaches 0."""
    while True:
        best, level = _solve(gram, scores, active)
        if not (negative := best < 0).any():
            return best, active, level
        step, first = (weights / (weights - best)).where(negative, 2).min(1, keepdim=True)
        weights = weights.lerp(best, step.clamp(max=1))
        active = active & ~torch.zeros_like(active).scatter_(1, first, step <= 1)


def _solve(gram: Tensor, scores: Tensor, active: Tensor) -> tuple[Tensor, Tensor]:
    """gram q + level = scores, for weights q that sum to 1 and are 0 where not `active`."""
    identity = torch.eye(active.shape[1], dtype=gram.dtype, device=gram.device)
    matrix = F.pad(gram.where(active[:, None] & active[..., None], identity), (0, 1, 0, 1))
    matrix[:, -1, :-1] = matrix[:, :-1, -1] = active
    solution = torch.linalg.solve_ex(matrix, F.pad(scores.where(active, 0), (0, 1), value=1))[0]
    return solution[:, :-1] * active, solution[:, -1]


def _overlaps(one: Tensor, other: Tensor) -> Tensor:
    """The labels that each pair of structures has in common, as [rows, k, k]."""
    shared = [((each[:, None] == other) & (other > 0)).sum(2) for each in one.unbind(1)]
    return torch.stack(shared, 1).double()
