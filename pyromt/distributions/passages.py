"""Sentences that are drawn in the order of their passages, each given the ones before it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pyromt.data.context import Context, unpadded
from pyromt.distributions.words import Words


class InTurn(Words):
    """`words(source, context)`, which scores a value with that value as its history.

    An element's log-probability is thus conditional on the earlier ones, and their sum is exact.
    """

    def __init__(
        self,
        words: Callable[[Tensor, Context], Words],
        source: Tensor,
        context: Context,
        batch_shape: torch.Size | None = None,
    ) -> None:
        self.words, self.source, self.context = words, source, context
        whole = words(source, context)
        super().__init__(whole.decoder, whole.output, batch_shape)

    def expand(self, batch_shape: Any, _instance: Any = None) -> Words:  # type: ignore
        if torch.Size(batch_shape) == self.batch_shape:
            return self
        return InTurn(self.words, self.source, self.context, torch.Size(batch_shape))

    def sample(self, sample_shape: Any = ()) -> Tensor:
        shape = torch.Size(sample_shape) + self.batch_shape
        rows = [row for _ in range(shape[:-1].numel()) for row in self._one_draw()]
        longest = max(map(len, rows))
        return torch.stack([F.pad(row, (0, longest - len(row))) for row in rows]).view(*shape, -1)

    def _one_draw(self) -> list[Tensor]:
        context, drawn = self.context, {}
        places = context.places[context.own]
        for place in np.unique(places):
            now = np.flatnonzero(places == place)
            context = replace(context, own=self.context.own[now])
            ids = self.words(self.source[now.tolist()], context).sample()
            context = replace(context, target=context.target.replaced(context.own, unpadded(ids)))
            drawn |= dict(zip(now.tolist(), ids, strict=True))
        return [drawn[row] for row in range(len(places))]
