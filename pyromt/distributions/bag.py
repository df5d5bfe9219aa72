"""Words drawn independently from one distribution a sentence."""

from typing import Any

import torch
from pyro.distributions import Categorical, TorchDistribution
from torch import Tensor
from torch.distributions import constraints

from pyromt.data.symbols import PAD


class BagOfWords(TorchDistribution):
    """Fills the real positions of `mask` [B, T] from `log_probs` [..., B, V]."""

    arg_constraints = {}  # noqa: RUF012  # type: ignore
    support = constraints.independent(constraints.nonnegative_integer, 1)  # type: ignore

    def __init__(self, log_probs: Tensor, mask: Tensor) -> None:
        self.log_probs, self.real = log_probs, mask
        super().__init__(log_probs.shape[:-1], mask.shape[-1:], validate_args=False)

    def expand(self, batch_shape: Any, _instance: Any = None) -> BagOfWords:  # type: ignore
        return BagOfWords(self.log_probs.expand(*batch_shape, -1), self.real)

    def log_prob(self, value: Tensor) -> Tensor:
        shape = torch.broadcast_shapes(self.batch_shape, value.shape[:-1])
        words = self.log_probs.expand(*shape, -1).gather(-1, value.expand(*shape, -1))
        return words.where(value != PAD, 0).sum(-1)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        words = Categorical(logits=self.log_probs).sample((*self.event_shape, *sample_shape))
        return words.movedim(0, -1).where(self.real, PAD)
