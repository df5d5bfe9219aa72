"""A learned blend of a state with what it has drawn from its context."""

import torch
from torch import Tensor, nn

from pyromt.nn.layers import Linear

_KEEP = 3  # at first 95% of the state stays, so that a sentence-level run can be built on


class Gate(nn.Module):
    """g state + (1 - g) other, where g = sigmoid(W [signals] + b)."""

    def __init__(self, width: int, signals: int = 2) -> None:
        super().__init__()
        self.weigh = Linear(signals * width, width, gain=0.5)
        self.bias = nn.Parameter(torch.full((width,), float(_KEEP)))

    def forward(self, state: Tensor, other: Tensor, *signals: Tensor) -> Tensor:
        logits = self.weigh(torch.cat(signals, -1)) + self.bias.to(state.dtype)
        return other.lerp(state, logits.sigmoid())
