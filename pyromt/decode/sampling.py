"""Ancestral sampling from the full softmax or from its likeliest words."""

from typing import NamedTuple

import torch
from torch import Generator, Tensor

from pyromt.data.symbols import BOS, EOS, PAD
from pyromt.decode.stepper import BLOCK, Decoded, Stepper, log
from pyromt.nn.softmax import at_least_float32


class Truncation(NamedTuple):
    """A word must pass each test given. The likeliest always does, and equals go together."""

    epsilon: float | None = None
    top_k: int | None = None
    top_p: float | None = None

    def __call__(self, weights: Tensor) -> Tensor:
        """Zeroes the other words in each row of [N, V]."""
        exact = at_least_float32(weights)
        total, best = exact.sum(1, keepdim=True), exact.amax(1, keepdim=True)
        least = (self.epsilon or 0) * total
        if self.top_k:
            least = least.maximum(exact.topk(min(self.top_k, exact.shape[1])).values[:, -1:])
        if self.top_p:
            ordered = exact.sort(descending=True).values
            last = torch.searchsorted(ordered.cumsum(1), self.top_p * total)
            least = least.maximum(ordered.gather(1, last.clamp(max=exact.shape[1] - 1)))
        return weights.where(exact >= least.minimum(best), 0)


WHOLE = Truncation()


def ancestral_samples(
    stepper: Stepper, width: int, noise: Generator | None = None, truncation: Truncation = WHOLE
) -> Decoded:
    """`width` independent samples for each group, padded to the longest limit.

    Their log-probabilities are the model's own, whatever the truncation.
    """
    groups, device = len(stepper.groups), stepper.groups.device
    ids = torch.full((groups, width, int(stepper.limits.max()) + 1), PAD, device=device)
    log_probs = torch.zeros(groups, width, device=device)
    words = torch.full((groups, width), BOS, device=device)
    parents, going = torch.zeros_like(words), torch.ones_like(words, dtype=torch.bool)
    while len(words):
        blocks = stepper.step(words, parents).flatten(0, 1)
        if any(truncation):
            blocks = truncation(blocks.flatten(1)).view_as(blocks)
        rows = torch.arange(len(blocks), device=device)
        block = _draw(blocks.sum(-1), noise)
        inside = blocks[rows, block]
        place = _draw(inside, noise)
        words = (block * BLOCK + place).view_as(words)
        ids[stepper.groups, :, stepper.length - 1] = words.where(going, PAD)
        log_probs[stepper.groups] += log(inside[rows, place]).view_as(words).where(going, 0)

        going &= words != EOS
        words, going = stepper.narrow(going.any(1), words, going)
        parents = torch.arange(width, device=device).expand_as(words)
    return Decoded(ids, log_probs)


def _draw(weights: Tensor, noise: Generator | None) -> Tensor:
    """One index a row, by the inverse distribution function. It never lands on a zero weight."""
    cumulative = at_least_float32(weights).cumsum(1)
    total = cumulative[:, -1:]
    uniform = torch.empty_like(total).uniform_(generator=noise)
    return torch.searchsorted(cumulative, (1 - uniform) * total).squeeze(1)
