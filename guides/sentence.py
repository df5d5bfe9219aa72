"""q(z | sentences) in any of four families, from a BiLSTM of the guide's own.

Eikema and Aziz (2019); the mixture and the factors are from Aziz et al. (2020).
"""

from typing import Literal

import torch
import torch.nn.functional as F
from pyro.distributions import Normal
from pyro.distributions.torch_distribution import TorchDistributionMixin
from torch import Tensor, nn

from pyromt.distributions import HardKuma
from pyromt.distributions.latents import Bit
from pyromt.distributions.mixture import GaussianMixture
from pyromt.distributions.sparse import SparseKind, log_or, sparse_bits, sparsemax
from pyromt.nn.attention import HIDDEN
from pyromt.nn.layers import Embedding
from pyromt.nn.layout import Layout
from pyromt.nn.recurrent import BiLSTM
from pyromt.settings import check

Family = Literal["gaussian", "mixture", "bernoulli", "hardkuma"]

_HIDDEN = 64


class SentenceGuide(nn.Module):
    """Reads `texts` sentences together. The word vectors reach it detached."""

    def __init__(
        self,
        embedding: Embedding,
        dimensions: int,
        family: Family = "gaussian",
        components: int = 4,
        texts: int = 1,
        sparse: SparseKind | None = None,
        support: int = 10,
    ) -> None:
        """`sparse` makes a sparse distribution of the bits, or of the mixture's weights."""
        super().__init__()
        self.sparse: SparseKind | None = sparse
        self.support = support
        check("guide", family, Family)
        width = embedding.table.shape[1]
        hidden = max(min(_HIDDEN, 2 * width), dimensions)
        self.words, self.family, self.dimensions = embedding.words, family, dimensions
        self.readers = nn.ModuleList(BiLSTM(width, hidden) for _ in range(texts))
        sizes = {"bernoulli": dimensions, "mixture": components * (2 * dimensions + 1)}
        self.head = nn.Sequential(
            nn.LayerNorm(2 * hidden * texts),
            nn.Linear(2 * hidden * texts, 2 * hidden),
            nn.Tanh(),
            nn.Linear(2 * hidden, sizes.get(family, 2 * dimensions)),
        )

    def forward(self, *texts: Tensor) -> TorchDistributionMixin:
        return self.given_vectors(*((self.words(x).detach(), Layout.of(x).mask) for x in texts))

    def given_vectors(self, *texts: tuple[Tensor, Tensor]) -> TorchDistributionMixin:
        """Each text is word vectors [B, T, D] and a mask of the real ones."""
        means = [
            (reader(vectors, real) * real[..., None]).sum(1) / real.sum(1, keepdim=True)
            for reader, (vectors, real) in zip(self.readers, texts, strict=True)
        ]
        outputs = self.head(torch.cat(means, dim=1))
        match self.family:
            case "bernoulli" if self.sparse:
                return sparse_bits(outputs, self.sparse, self.support)
            case "bernoulli":
                return Bit(logits=outputs).to_event(1)
            case "hardkuma":
                # From 0.1 to 2, smoothly: a clamp would leave a shape stuck at its bound.
                return HardKuma(*(0.1 + 1.9 * (outputs - 2).sigmoid()).chunk(2, 1)).to_event(1)
            case "mixture":
                each = outputs.unflatten(1, (-1, 2 * self.dimensions + 1))
                logits = log_or(sparsemax(each[..., 0]), HIDDEN) if self.sparse else each[..., 0]
                return GaussianMixture(logits, *_location_and_scale(each[..., 1:]))
            case _:
                return Normal(*_location_and_scale(outputs)).to_event(1)


def _location_and_scale(outputs: Tensor) -> tuple[Tensor, Tensor]:
    loc, spread = outputs.chunk(2, -1)
    return loc, F.softplus(spread + 0.5) + 1e-4  # a scale of about 1 at first
