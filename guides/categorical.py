"""Independent categorical variables, read from encoder states (McCarthy et al. 2020, Eq. 8)."""

import math

import torch
from pyro.distributions.torch_distribution import TorchDistributionMixin
from torch import Tensor, nn

from pyromt.distributions.gumbel import GumbelOneHot, Relaxation
from pyromt.nn.attention import as_bias
from pyromt.nn.transformer import Encoding


class Categoricals(nn.Module):
    """Each variable has a learned query, which attends over the texts, and a map to its logits.

    Eq. 8 also projects the query and the states. Both projections are linear, so they are folded
    into the query and the map.
    """

    def __init__(self, width: int, variables: int, values: int, temperature: float = 1.0) -> None:
        super().__init__()
        self.temperature = temperature
        self.queries = nn.Parameter(torch.randn(variables, width))
        self.to_logits = nn.Parameter(torch.randn(variables, width, values) / math.sqrt(width))
        self.embeddings = nn.Parameter(torch.randn(variables, values, width) / variables)

    def forward(self, *texts: Encoding, relaxation: Relaxation = "none") -> TorchDistributionMixin:
        """A distribution over z [B, variables, values], given the texts together."""
        dtype = self.queries.dtype
        states = torch.cat([text.layout.unpack(text.rows) for text in texts], dim=1).to(dtype)
        real = torch.cat([text.layout.mask for text in texts], dim=1)
        scores = states @ self.queries.T / math.sqrt(states.shape[-1])  # [B, T, variables]
        weights = (scores + as_bias(real, dtype)[..., None]).softmax(1)
        logits = torch.einsum("bkd,kdc->bkc", weights.mT @ states, self.to_logits)
        return GumbelOneHot(logits, relaxation, self.temperature).to_event(1)

    def standard(self) -> TorchDistributionMixin:
        """The uniform prior of a sentence that has no source."""
        logits = self.embeddings.new_zeros(self.embeddings.shape[:2])
        return GumbelOneHot(logits, "none").to_event(1)

    def embed(self, z: Tensor) -> Tensor:
        """e(z) = sum_k z_k E_k."""
        return z.flatten(-2) @ self.embeddings.flatten(0, 1)
