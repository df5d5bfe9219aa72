"""Basic layers. Weights stay in float32, and each layer computes in the format of its input."""

import math
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pyromt.data.symbols import BOS, UNK
from pyromt.hardware import fastest_dtype
from pyromt.nn.sharing import cast
from pyromt.settings import Precision


class Linear(nn.Module):
    def __init__(self, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(outputs, inputs), gain))

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, cast(self.weight, x.dtype))


class LayerNorm(nn.LayerNorm):
    def forward(self, input: Tensor) -> Tensor:
        weight, bias = cast(self.weight, input.dtype), cast(self.bias, input.dtype)
        return F.layer_norm(input, self.normalized_shape, weight, bias, self.eps)


class Dropout(nn.Module):
    """Cuts each mask from a fixed pool at a random offset: fresh draws are slow on a CPU."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        if not self.training or self.rate == 0:
            return x if residual is None else residual + x
        size = max(2**22, 2 ** (2 * x.numel()).bit_length())
        # Offsets are multiples of 8 to keep vector loads aligned.
        offset = 8 * int(torch.randint((size - x.numel()) // 8, (), device="cpu"))
        mask = _pool(self.rate, size, x.dtype, x.device)[offset : offset + x.numel()].view_as(x)
        return x * mask if residual is None else torch.addcmul(residual, x, mask)

    def across_time(self, x: Tensor) -> Tensor:
        """One mask for all the positions of each sentence in [B, T, D]."""
        return x * self(x.new_ones(len(x), 1, x.shape[2])) if self.training and self.rate else x


class Embedding(nn.Module):
    """The table that both languages and the output layer share. It sets the number format."""

    def __init__(self, vocabulary: int, width: int) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.randn(vocabulary, width) / math.sqrt(width))
        self.precision: Precision = "auto"

    @property
    def dtype(self) -> torch.dtype:
        if self.table.dtype != torch.float32:
            return self.table.dtype
        if self.precision == "auto":
            return fastest_dtype(self.table.device)
        return getattr(torch, self.precision)

    def words(self, ids: Tensor) -> Tensor:
        """Word vectors alone, in the weights' format, for recurrent networks."""
        return F.embedding(ids, self.table) * self.table.shape[1] ** 0.5

    def forward(self, ids: Tensor, positions: Tensor, length: int) -> Tensor:
        """Word vectors plus the sinusoids of `positions`, which are all below `length`."""
        width = self.table.shape[1]
        waves = _sinusoids(max(512, 2 ** length.bit_length()), width, ids.device)
        words = F.embedding(ids, self.table)
        return torch.add(F.embedding(positions, waves), words, alpha=width**0.5).to(self.dtype)


def previous_words(ids: Tensor, word_dropout: float) -> Tensor:
    """What a decoder reads in order to predict `ids`, with a share of it replaced by UNK."""
    previous = ids[:, :-1]
    if word_dropout:
        dropped = torch.rand(previous.shape, device=ids.device) < word_dropout
        previous = previous.masked_fill(dropped, UNK)
    return F.pad(previous, (1, 0), value=BOS)


@lru_cache(maxsize=8)
def _pool(rate: float, size: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    draws = torch.rand(size, generator=torch.Generator().manual_seed(0), device="cpu")
    return ((draws >= rate) / (1 - rate)).to(device, dtype)


@lru_cache(maxsize=8)
def _sinusoids(length: int, width: int, device: torch.device) -> Tensor:
    rates = 10_000 ** -(torch.arange(0, width, 2, device=device) / width)
    angles = torch.arange(length, device=device)[:, None] * rates
    return torch.cat([angles.sin(), angles.cos()], dim=1)[:, :width]
