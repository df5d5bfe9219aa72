"""Sets of structures that are scored part by part, and can be searched.

A structure gives each of P places a label from 1 to L, or 0 for none. Those are its codes, and its
score is the sum of its labels' scores. A score of -inf forbids a label.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pyromt.distributions.kbest import top
from pyromt.distributions.trees import TreeCRF


class Structures:
    """Subclass it with `best` and `values` to make a sparse distribution over anything else."""

    def __init__(self, scores: Tensor) -> None:
        """`scores` are [..., P, L]."""
        self.batch_shape, self.scores = scores.shape[:-2], scores.reshape(-1, *scores.shape[-2:])

    def best(self, scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """Under `scores` [rows, P, L], the k best codes [rows, k, P], and which of them exist."""
        raise NotImplementedError

    def values(self, codes: Tensor) -> Tensor:
        """What a model sees, as [rows, k, *event]."""
        raise NotImplementedError


class Categories(Structures):
    """Scores are [..., categories], and a value is an index."""

    def __init__(self, scores: Tensor) -> None:
        super().__init__(scores[..., None, :])

    def best(self, scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
        found, places = scores[:, 0].topk(min(k, scores.shape[2]))
        return places[..., None] + 1, found != -torch.inf

    def values(self, codes: Tensor) -> Tensor:
        return codes[..., 0] - 1


class Bits(Structures):
    """Scores are [..., bits], and -inf past a shorter vector's end. At most `budget` are on."""

    def __init__(self, scores: Tensor, budget: int | None = None) -> None:
        super().__init__(scores[..., None])
        self.budget = budget if budget is not None and budget < scores.shape[-1] else None

    def best(self, scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
        scores = scores[..., 0]
        on = scores > 0
        if self.budget is not None:
            on &= scores.argsort(descending=True).argsort() < self.budget
        # The next k - 1 vectors flip only bits that are among the k - 1 cheapest of their kind.
        gains, bits = scores.where(~on, -scores), scores.shape[1]
        if self.budget is None or k == 1:
            places = gains.topk(min(k - 1, bits)).indices
            flips, totals = _best_flips(gains.gather(1, places), k)
        else:
            each = torch.stack([gains.where(kind, -torch.inf) for kind in (on, ~on)])
            (offs, ons), places = each.topk(min(k - 1, bits))
            places = torch.cat([*places], 1)
            flips, totals = _best_flips(torch.cat([offs, ons], 1), k, self.budget - on.sum(1))
        flipped = flips.new_zeros(len(on), k, bits)
        flipped.scatter_add_(2, places[:, None].expand_as(flips), flips)
        return (on[:, None] ^ flipped.bool()).long(), totals != -torch.inf

    def values(self, codes: Tensor) -> Tensor:
        return codes.to(self.scores.dtype)


class Trees(Structures):
    """The trees of a `TreeCRF`, under its scores."""

    def __init__(self, crf: TreeCRF) -> None:
        super().__init__(crf.scores.view(*crf.batch_shape, *crf.scores.shape[1:]))
        self.crf = crf

    def best(self, scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
        trees = TreeCRF(scores, self.crf.lengths, packed=True).top(k).transpose(0, 1)
        labels, nodes, is_tree = self.crf.parts(trees, self.crf.lengths[:, None])
        return (labels + 1) * nodes, is_tree

    def values(self, codes: Tensor) -> Tensor:
        return self.crf.square((codes - 1).clamp(min=0))


def total_scores(scores: Tensor, codes: Tensor) -> Tensor:
    """Of `codes` [rows, k, P], as [rows, k]."""
    return scores.gather(2, (codes.mT - 1).clamp(min=0)).where(codes.mT > 0, 0).sum(1)


def _best_flips(gains: Tensor, k: int, room: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The k subsets [rows, k, flips] with the best total gain, by a beam over the flips.

    With `room`, the first half each add one to it and the second half each take one. There is then
    a beam for each amount of room.
    """
    rows, count = gains.shape
    moves = [0] * count if room is None else [1] * (count // 2) + [-1] * (count // 2)
    totals = gains.new_full((rows, 1 if room is None else count + 1, k), -torch.inf)
    totals[torch.arange(rows, device=gains.device), _start(room, count // 2), 0] = 0
    chosen = torch.zeros_like(totals, dtype=torch.bool)[..., None][..., :0]
    for gain, move in zip(gains.T, moves, strict=True):
        moved = F.pad(totals, (0, 0, move, -move), value=-torch.inf) + gain[:, None, None]
        totals, kept = torch.cat([totals, moved], 2).topk(k)
        before = torch.cat([chosen, chosen.roll(move, 1)], 2).take_along_dim(kept[..., None], 2)
        chosen = torch.cat([before, kept[..., None] >= k], 3)
    totals, kept = top(totals.flatten(1), k)
    return chosen.flatten(1, 2).take_along_dim(kept[..., None], 1).long(), totals


def _start(room: Tensor | None, most_used: int) -> Any:
    return 0 if room is None else room.clamp(max=most_used)
