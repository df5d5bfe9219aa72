"""A sentence given another, with the alignment between them summed out."""

from typing import Any

import numpy as np
import torch
from pyro.distributions import TorchDistribution
from torch import Tensor
from torch.distributions import constraints

from pyromt.data.symbols import EOS, PAD
from pyromt.distributions.chain import BUCKETS
from pyromt.distributions.direction import Counts, Direction, Parts, in_parts


class AlignmentHMM(TorchDistribution):
    """p(made | given, length) = sum_a prod_j p(a_j | a_<j) t(made_j | given[a_j]).

    Values are padded ids [B, T]. Samples are as long as the sentences of `like`.
    """

    arg_constraints = {}  # noqa: RUF012  # type: ignore
    support = constraints.independent(constraints.nonnegative_integer, 1)  # type: ignore

    def __init__(self, direction: Direction, given: Tensor, like: Tensor) -> None:
        self.direction, self.given, self.like = direction, given, like
        super().__init__(given.shape[:1], like.shape[1:], validate_args=False)

    def expand(self, batch_shape: Any, _instance: Any = None) -> Any:  # type: ignore
        return self if torch.Size(batch_shape) == self.batch_shape else super().expand(batch_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        if value.dim() > 2:
            return torch.stack([self.log_prob(draw) for draw in value])
        hmm = self.direction
        return _LogLikelihood.apply(hmm.translations, hmm.jumps, hmm, self.given, value)  # type: ignore

    def sample(self, sample_shape: Any = ()) -> Tensor:
        if sample_shape:
            return torch.stack([self.sample(sample_shape[1:]) for _ in range(sample_shape[0])])
        made = torch.full_like(self.like, PAD)
        for row, length in enumerate(((self.like != PAD).sum(1) - 1).tolist()):
            made[row, :length] = self.direction.draw(self.given[row], length)
            made[row, length] = EOS
        return made


class _LogLikelihood(torch.autograd.Function):
    """The gradient by a log-probability is its expected count."""

    @staticmethod
    def forward(ctx: Any, _: Tensor, jumps: Tensor, hmm: Direction, *sides: Tensor) -> Tensor:
        ctx.hmm, ctx.sides, log_probs = hmm, sides, np.empty(len(sides[0]))

        def work(parts: Parts) -> None:
            for rows, given, made in parts:
                log_probs[rows] = hmm.infer(hmm.ratios(given, made), given, made)

        in_parts(work, hmm.table.lexicon, *sides)
        return torch.from_numpy(log_probs).to(jumps)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore
        hmm: Direction = ctx.hmm

        def work(parts: Parts) -> Counts:
            counts = hmm.no_counts()
            for _, given, made in parts:
                ratios = hmm.ratios(given, made)
                hmm.infer(links := ratios.copy(), given, made, counts)
                hmm.count(links, ratios, given, made, counts)
            return counts

        translations, jumps = torch.zeros_like(hmm.translations), torch.zeros_like(hmm.jumps)
        # Under an ELBO all sentences have the same weight, so this loop runs once.
        for weight in grads[0].unique():
            sides = (side[grads[0] == weight] for side in ctx.sides)
            for counts in in_parts(work, hmm.table.lexicon, *sides):
                for total, part in zip((translations, jumps), counts, strict=True):
                    total += weight * torch.from_numpy(part).flatten().to(total)
        # Redrawn jumps were counted as draws, and each draw raises its row's normaliser.
        draws = jumps.view(-1, BUCKETS).sum(1).repeat_interleave(BUCKETS)
        return translations / hmm.translations, jumps / hmm.jumps - draws, None, None, None
