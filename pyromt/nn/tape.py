"""Rows that are written once and read at random, under autograd."""

from typing import Any

import numpy as np
import torch
from torch import Tensor


class Tape:
    """Writing into a plain tensor would copy all of its gradient at each step. Here a step costs
    only the rows that it touches. A token chains the steps, so that backward keeps their order."""

    def __init__(self, like: Tensor, rows: int, width: int) -> None:
        """It grows as needed, but only without gradients. Rows start as zeros."""
        self.values = like.new_zeros(rows, width)
        self._grads = torch.zeros_like(self.values) if torch.is_grad_enabled() else None
        self._token = like.new_zeros(0).requires_grad_(torch.is_grad_enabled())

    def read(self, rows: np.ndarray) -> Tensor:
        index = indices(rows, self.values)
        if self._grads is None:
            return self.values.index_select(0, index)
        self._token, found = _Read.apply(self._token, self.values, self._grads, index)  # type: ignore
        return found

    def write(self, rows: np.ndarray, values: Tensor) -> None:
        index = indices(rows, self.values)
        if self._grads is not None:
            self._token = _Write.apply(self._token, values, self._grads, index)
        elif rows.max(initial=0) >= len(self.values):
            more = self.values.new_zeros(int(rows.max()), self.values.shape[1])
            self.values = torch.cat([self.values, more])
        self.values.index_copy_(0, index, values.detach())


def indices(rows: np.ndarray, like: Tensor) -> Tensor:
    return torch.from_numpy(rows).to(like.device, non_blocking=True)


class _Read(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, token: Tensor, values: Tensor, grads: Tensor, index: Tensor) -> Any:
        ctx.grads, ctx.index = grads, index
        return token.new_zeros(0), values.index_select(0, index)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        ctx.grads.index_add_(0, ctx.index, grads[1])
        return grads[0], None, None, None


class _Write(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, token: Tensor, values: Tensor, grads: Tensor, index: Tensor) -> Tensor:
        ctx.grads, ctx.index = grads, index
        return token.new_zeros(0)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        own = ctx.grads.index_select(0, ctx.index)
        ctx.grads.index_fill_(0, ctx.index, 0)  # ready for another backward pass
        return grads[0], own, None, None
