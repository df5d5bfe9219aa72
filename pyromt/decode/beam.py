"""The one beam search."""

import math

import torch
from torch import Tensor

from pyromt.data.symbols import BOS, EOS, PAD
from pyromt.decode.stepper import BLOCK, Decoded, Stepper, log


def beam_search(stepper: Stepper, width: int, length_penalty: float = 1.0) -> Decoded:
    """The `width` best outputs of each group, ranked by log p / length ** length_penalty.

    A group is done when its best open hypothesis, ranked at its present length, is behind
    `width` finished ones. Without a length penalty, none of them could then be overtaken.
    """
    groups, device = len(stepper.groups), stepper.groups.device
    finished = _Finished(groups, width, int(stepper.limits.max()) + 1, device)
    words = torch.full((groups, 1), BOS, device=device)
    parents, prefixes = torch.zeros_like(words), words.new_zeros(groups, 1, 0)
    log_probs = torch.zeros(groups, 1, device=device)
    while len(words):
        # At most `width` candidates end here, so twice as many always leave a full beam.
        log_probs, parents, words = _best_extensions(
            stepper.step(words, parents), log_probs, 2 * width
        )
        prefixes = torch.cat([_pick(prefixes, parents), words[..., None]], dim=2)
        norm = stepper.length**length_penalty
        ended = torch.where(words == EOS, log_probs, -math.inf)[:, :width]
        to_beat = finished.add(stepper.groups, prefixes[:, :width], ended, norm)

        log_probs, best = log_probs.masked_fill(words == EOS, -math.inf).topk(
            min(width, words.size(1))
        )
        words, parents, prefixes = (_pick(part, best) for part in (words, parents, prefixes))
        going = log_probs[:, 0] / norm > to_beat
        words, parents, prefixes, log_probs = stepper.narrow(
            going, words, parents, prefixes, log_probs.where(going[:, None], -math.inf)
        )
    return Decoded(finished.ids[..., : stepper.length], finished.log_probs)


def _best_extensions(
    blocks: Tensor, log_probs: Tensor, count: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The best `count` (log-probability, parent, word) of each group.

    They all lie in the `count` blocks with the best peaks, so only those are searched.
    """
    per_row = blocks.shape[2]
    # Non-negative floats order as their bits do, and integer maxima are far quicker on a CPU.
    bits = {2: torch.int16, 4: torch.int32, 8: torch.int64}[blocks.element_size()]
    peaks = (log(blocks.view(bits).amax(-1).view(blocks.dtype)) + log_probs[..., None]).flatten(1)
    chosen = peaks.topk(min(count, peaks.shape[1]), sorted=False).indices
    totals = (
        log(_pick(blocks.flatten(1, 2), chosen)) + _pick(log_probs, chosen // per_row)[..., None]
    )
    best, place = totals.flatten(1).topk(min(count, totals[0].numel()))
    block = _pick(chosen, place // BLOCK)
    words = block % per_row * BLOCK + place % BLOCK
    return best.float(), block // per_row, words.masked_fill(best == -math.inf, PAD)


def _pick(values: Tensor, index: Tensor) -> Tensor:
    """values[g, index[g, k]]."""
    return values[torch.arange(len(values), device=values.device)[:, None], index]


class _Finished:
    """The best finished hypotheses of each group, best first."""

    def __init__(self, groups: int, width: int, length: int, device: torch.device) -> None:
        self.ids = torch.full((groups, width, length), PAD, device=device)
        self.log_probs = torch.full((groups, width), -math.inf, device=device)
        self.ranks = self.log_probs.clone()

    def add(self, groups: Tensor, ids: Tensor, log_probs: Tensor, norm: float) -> Tensor:
        """Merges candidates in, and returns the rank of the last one kept in each group."""
        length, width = ids.shape[2], self.ids.shape[1]
        ranks, best = torch.cat([self.ranks[groups], log_probs / norm], dim=1).topk(width)
        self.ranks[groups] = ranks
        self.log_probs[groups] = _pick(torch.cat([self.log_probs[groups], log_probs], dim=1), best)
        self.ids[groups, :, :length] = _pick(
            torch.cat([self.ids[groups, :, :length], ids], 1), best
        )
        return ranks[:, -1]
