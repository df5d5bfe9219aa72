"""Checkpoint averaging in the memory of one checkpoint."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

_EVERY = 8


class Average:
    """Folds in a checkpoint every few steps, weighting checkpoint n by a power of n.

    Their mean age is then about `share` of the training so far, whenever training stops.
    """

    def __init__(self, module: nn.Module, share: float) -> None:
        self.share = share
        self.live = [parameter.detach() for parameter in module.parameters()]
        self.weights = [tensor.clone() for tensor in self.live] if share else []
        self.count = 0

    def update(self, step: int) -> None:
        if self.share and step % _EVERY == 0:
            self.count += 1
            power = max(0.0, 1 / self.share - 2)
            torch._foreach_lerp_(self.weights, self.live, (power + 1) / (power + self.count))

    @contextmanager
    def applied(self) -> Iterator[None]:
        """The module holds the average inside the block."""
        own = [tensor.clone() for tensor in self.live]
        if self.count:
            torch._foreach_copy_(self.live, self.weights)
        try:
            yield
        finally:
            torch._foreach_copy_(self.live, own)

    def state_dict(self) -> dict:
        return {"count": self.count, "weights": self.weights}

    def load_state_dict(self, state: dict) -> None:
        self.count = state["count"]
        for own, saved in zip(self.weights, state["weights"], strict=True):
            own.copy_(saved)
