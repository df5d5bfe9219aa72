"""Work done once while the weights stand still.

A model and its guide both encode the source, and every decoding step wants the same weights in
bfloat16. Inside `shared_work()` the second request gets the first one's result.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor

_results: ContextVar[dict[Any, Any] | None] = ContextVar("shared work", default=None)


@contextmanager
def shared_work() -> Iterator[None]:
    """An inner block sees the outer one's results, and drops its own at its end."""
    token = _results.set(dict(_results.get() or {}))
    try:
        yield
    finally:
        _results.reset(token)


def once[T](compute: Callable[..., T], *arguments: Any) -> T:
    """`compute(*arguments)`, remembered inside `shared_work()`. Tensors count by identity."""
    results = _results.get()
    if results is None:
        return compute(*arguments)
    key, with_grad = (compute, *map(id, arguments)), torch.is_grad_enabled()
    if key not in results or with_grad > results[key][1]:
        # Holding the arguments keeps their ids unique.
        results[key] = (compute(*arguments), with_grad, arguments)
    return results[key][0]


def cast(weight: Tensor, dtype: torch.dtype) -> Tensor:
    return weight if weight.dtype == dtype else once(Tensor.to, weight, dtype)
