"""One word at a time, as aligners generate them."""

from typing import Any

import torch
from pyro.distributions import Categorical, TorchDistribution
from torch import Tensor
from torch.distributions import constraints

from pyromt.nn.layout import Layout
from pyromt.nn.softmax import word_log_probs, word_logits


class TableWord(TorchDistribution):
    """`Categorical(logits=table[rows])` for a normalised `table` [R, V], without that copy."""

    arg_constraints = {}  # noqa: RUF012  # type: ignore
    support = constraints.nonnegative_integer  # type: ignore

    def __init__(self, table: Tensor, rows: Tensor) -> None:
        self.table, self.rows = table, rows
        super().__init__(rows.shape, validate_args=False)

    def expand(self, batch_shape: Any, _instance: Any = None) -> TableWord:  # type: ignore
        return TableWord(self.table, self.rows.expand(batch_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        return self.table.take(self.rows * self.table.shape[1] + value)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        return Categorical(logits=self.table[self.rows]).sample(sample_shape)


class SoftmaxWord(TorchDistribution):
    """`Categorical(logits=states @ embeddings.T)`, which never holds every word's logits.

    At padding its log-probability means nothing, so mask it.
    """

    arg_constraints = {}  # noqa: RUF012  # type: ignore
    support = constraints.nonnegative_integer  # type: ignore

    def __init__(self, states: Tensor, embeddings: Tensor, used: Tensor | None = None) -> None:
        self.states, self.embeddings, self.used = states, embeddings, used
        super().__init__(states.shape[:-1], validate_args=False)

    def expand(self, batch_shape: Any, _instance: Any = None) -> SoftmaxWord:  # type: ignore
        return SoftmaxWord(self.states.expand(*batch_shape, -1), self.embeddings, self.used)

    def only(self, used: Tensor) -> SoftmaxWord:
        """The same, but it scores only these elements, and gives the others 0."""
        return SoftmaxWord(self.states, self.embeddings, used)

    def log_prob(self, value: Tensor) -> Tensor:
        if (used := self.used) is not None:
            found = word_log_probs(self.states[used], self.embeddings, value.expand_as(used)[used])
            return found.new_zeros(used.shape).masked_scatter(used, found)
        if value.shape == self.batch_shape and value.dim() == 2:
            layout = Layout.of(value)
            rows = word_log_probs(layout.pack(self.states), self.embeddings, layout.pack(value))
            return layout.unpack(rows) * layout.mask
        shape = torch.broadcast_shapes(self.batch_shape, value.shape)
        states = self.states.expand(*shape, -1).reshape(shape.numel(), -1)
        return word_log_probs(states, self.embeddings, value.expand(shape).flatten()).view(shape)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        return Categorical(logits=word_logits(self.states, self.embeddings)).sample(sample_shape)
