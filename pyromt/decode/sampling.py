"""Ancestral sampling from the full softmax."""

import torch
from torch import Generator, Tensor

from pyromt.data.symbols import BOS, EOS, PAD
from pyromt.decode.stepper import BLOCK, Decoded, Stepper, log
from pyromt.nn.softmax import at_least_float32


def ancestral_samples(stepper: Stepper, width: int, noise: Generator | None = None) -> Decoded:
    """`width` independent samples for each group, padded to the longest limit."""
    groups, device = len(stepper.groups), stepper.groups.device
    ids = torch.full((groups, width, int(stepper.limits.max()) + 1), PAD, device=device)
    log_probs = torch.zeros(groups, width, device=device)
    words = torch.full((groups, width), BOS, device=device)
    parents, going = torch.zeros_like(words), torch.ones_like(words, dtype=torch.bool)
    while len(words):
        blocks = stepper.step(words, parents).flatten(0, 1)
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
