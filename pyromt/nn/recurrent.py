"""Recurrent readers of padded sentences."""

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

    def forward(self, x: Tensor, real: Tensor, first: Tensor | None = None) -> Tensor:
        """`first` [B, 2 hidden] holds the first state of each direction."""
        positions = torch.arange(real.shape[1], device=real.device)
        mirror = (real.sum(1, keepdim=True) - 1 - positions).where(real, positions)
        mirror = mirror + real.shape[1] * torch.arange(len(real), device=real.device)[:, None]

        def reverse(grid: Tensor) -> Tensor:
            return grid.flatten(0, 1).index_select(0, mirror.flatten()).view(grid.shape)

        right, left = (None, None) if first is None else map(lstm_state, first.chunk(2, 1))
        leftwards = reverse(self.leftwards(reverse(x), left)[0])
        return torch.cat([self.rightwards(x, right)[0], leftwards], dim=-1)


def lstm_state(first: Tensor) -> tuple[Tensor, Tensor]:
    """[B, D] as both halves of one layer's state. The cell is the half that lasts."""
    return (first := first[None].contiguous()), first


def lstm_step(lstm: nn.LSTM, x: Tensor, state: Tensor) -> Tensor:
    """One step. A state is [B, 2 layers D], and starts with the top layer's output."""
    parts, new = [*state.chunk(2 * lstm.num_layers, 1)], []
    for weights in lstm.all_weights:
        cell, output = parts.pop(), parts.pop()
        x, cell = torch.lstm_cell(x, (output, cell), *weights)
        new = [x, cell, *new]
    return torch.cat(new, 1)
