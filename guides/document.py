"""A diagonal Gaussian for each document, from the mean of its word vectors."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from pyro.distributions.torch_distribution import TorchDistributionMixin
from torch import Tensor, nn

from pyromt.data.context import Bag, Part
from pyromt.nn.sight import sent

from .gaussian import Gaussian


class DocumentGaussian(nn.Module):
    """It reads the source, or `both_sides`. Counts are enough, so a long document costs no more."""

    def __init__(self, vocabulary: int, width: int, dimensions: int, both_sides: bool) -> None:
        super().__init__()
        self.words, self.both_sides = nn.Parameter(torch.randn(vocabulary, width) / 8), both_sides
        self.gaussian = Gaussian(width, dimensions, texts=1 + both_sides)

    def forward(self, documents: Sequence[Part]) -> TorchDistributionMixin:
        means = [self._pooled([each.source_bag for each in documents])]
        if self.both_sides:
            means.append(self._pooled([each.target_bag for each in documents]))
        return self.gaussian.given_means(means)

    def _pooled(self, bags: Sequence[Bag]) -> Tensor:
        """Normalised, since the mean over a long document is small."""
        ids = np.concatenate([ids for ids, _ in bags])
        shares = np.concatenate([counts / counts.sum() for _, counts in bags])
        starts = np.cumsum([0, *(len(ids) for ids, _ in bags[:-1])])
        ids, starts, shares = (
            sent(x, self.words.device) for x in (ids.astype(int), starts, shares)
        )
        weights = shares.to(self.words.dtype)
        means = F.embedding_bag(ids, self.words, starts, mode="sum", per_sample_weights=weights)
        return F.layer_norm(means, means.shape[1:])
