"""Statistics of a whole step, whose batch may be spread over processes or accumulated in shards.

Every shard must ask for the same sums, in the same order.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from torch import Tensor

Adder = Callable[[Tensor], Tensor]

_adder: ContextVar[Adder | None] = ContextVar("pooling", default=None)


@contextmanager
def pooling(adder: Adder) -> Iterator[None]:
    token = _adder.set(adder)
    try:
        yield
    finally:
        _adder.reset(token)


def pooled_sum(own: Tensor) -> Tensor:
    """The sum over all shards. It has no gradient."""
    adder = _adder.get()
    return adder(own.detach()) if adder else own.detach()


def pooled_mean(total: Tensor, count: Tensor | int, payers: int | None = None) -> Tensor:
    """The mean over all shards, from this one's total and count.

    The shards' gradients add up to the whole batch's if each of the items counted then pays the
    same function of the mean. If something else pays, such as each sentence for a mean over words,
    give this shard's number of `payers`.
    """
    if not _adder.get():
        return total / count
    count = total.new_zeros(()) + count
    own = count if payers is None else total.new_full((), payers)
    whole = pooled_sum(count)
    share = own / (whole if payers is None else pooled_sum(own))
    return (pooled_sum(total) + (total - total.detach()) / share.clamp(min=1e-12)) / whole
