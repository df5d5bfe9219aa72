"""Reading a sentence by its spelling, into a vector for each gap between its words."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pyromt.data.symbols import PAD
from pyromt.nn.layers import Embedding
from pyromt.nn.recurrent import BiLSTM


class Reader(nn.Module):
    """A word is the sum of its features: itself, its shape, and its first and last few letters."""

    keep_rates: Tensor

    def __init__(self, counts: Sequence[int], width: int, layers: int) -> None:
        super().__init__()
        self.features = Embedding(len(counts), width)
        self.boundaries = nn.Parameter(torch.randn(2, width) / 2)
        self.layers = nn.ModuleList(BiLSTM(width * min(n + 1, 2), width) for n in range(layers))
        self.register_buffer("keep_rates", 1 - 1 / (1 + torch.tensor(counts)))

    def forward(
        self, words: Tensor, dropout: Callable[[Tensor], Tensor], forget: bool = False
    ) -> tuple[Tensor, Tensor]:
        """From ids [B, T, 1 + features]: word vectors, and gaps [B, T + 1, 2 width].

        A gap joins the rightward state before it to the leftward state after it. With `forget`, a
        feature is unknown with probability 1 / (1 + its count).
        """
        real, ids = words[..., 0] != PAD, words[..., 1:]
        if forget:
            unknown = torch.arange(1, words.shape[-1], device=ids.device)
            ids = ids.where(
                torch.rand(ids.shape, device=ids.device) < self.keep_rates[ids], unknown
            )
        vectors = F.embedding_bag(ids.flatten(0, 1), self.features.table, mode="sum")
        vectors = vectors.unflatten(0, real.shape) * vectors.shape[1] ** 0.5 / 6
        start, end = self.boundaries
        x = F.pad(vectors, (0, 0, 0, 1)).where(F.pad(real, (0, 1))[..., None], end)
        x = torch.cat([start.expand(len(x), 1, -1), x], 1)
        with self.precision():
            x = x.to(self.features.dtype)
            for layer in self.layers:
                x = layer(dropout(x), F.pad(real, (2, 0), value=True))
        rightwards, leftwards = x.to(vectors.dtype).chunk(2, -1)
        return vectors, torch.cat([rightwards[:, :-1], leftwards[:, 1:]], -1)

    def precision(self) -> torch.autocast:
        """A block in the system's number format."""
        short = self.features.dtype == torch.bfloat16
        return torch.autocast(self.boundaries.device.type, torch.bfloat16, enabled=short)


class SpanScores(nn.Module):
    """An MLP of the difference between a span's two gaps (Stern et al. 2017)."""

    def __init__(self, inputs: int, hidden: int, labels: int) -> None:
        super().__init__()
        self.gap = nn.Linear(inputs, hidden, bias=False)
        self.bias = nn.Parameter(torch.zeros(hidden))
        self.labels = nn.Linear(hidden, labels)

    def forward(self, gaps: Tensor, first: Tensor, last: Tensor) -> Tensor:
        """[B, spans, labels]. The first layer is linear, so it runs on gaps and not on spans."""
        gaps = self.gap(gaps).transpose(0, 1).contiguous()
        ends = (gaps[1:] + self.bias.to(gaps.dtype)).index_select(0, last)
        starts = gaps.neg().index_select(0, first)
        return self.labels(ends.add_(starts).relu_()).transpose(0, 1)
