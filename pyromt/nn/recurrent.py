"""A recurrent reader of padded sentences."""

import torch
from torch import Tensor, nn


class BiLSTM(nn.Module):
    """States [B, T, 2 hidden] that padding cannot reach.

    Each sentence is reversed within its own length. Packed sequences would do the same, but they
    are slow on a CPU and make a GPU wait.
    """

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.rightwards = nn.LSTM(inputs, hidden, batch_first=True)
        self.leftwards = nn.LSTM(inputs, hidden, batch_first=True)

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        positions = torch.arange(real.shape[1], device=real.device)
        mirror = (real.sum(1, keepdim=True) - 1 - positions).where(real, positions)[..., None]
        leftwards = self.leftwards(x.gather(1, mirror.expand_as(x)))[0]
        leftwards = leftwards.gather(1, mirror.expand_as(leftwards))
        return torch.cat([self.rightwards(x)[0], leftwards], dim=-1)
