"""One update from several batches: this process's, in turn, and those of the other processes."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from copy import deepcopy
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pyromt.data.batch import Batch
from pyromt.hardware import seeded
from pyromt.infer import Loss, NotFinite
from pyromt.infer.pooling import Adder, pooling
from pyromt.processes import Team


class Sharded:
    """Gives SVI the loss and the gradient of the shards joined into one batch.

    A shard's noise follows from the seed, the step and its place, so the update is the same
    however the shards are divided among processes. For the same reason every shard starts from one
    state of the terms, and the leader's first gives the next: shards move multipliers alike, but
    not running baselines.
    """

    def __init__(self, loss: Loss, parameters: Iterable[Tensor], team: Team, seed: int) -> None:
        self.loss, self.team, self.seed = loss, team, seed
        self.parameters = [each for each in parameters if each.requires_grad]

    def loss_and_grads(self, model: Callable, guide: Callable, shards: Sequence[Batch]) -> float:
        """The loss, and its `report`, are this process's alone."""
        step, state = self.loss.step, deepcopy(self.loss.state_dict())
        adder = self._rehearse(model, guide, shards)
        value, report, failure = 0.0, Counter[str](), None
        for number, shard in reversed([*enumerate(shards)]):  # the first one's state is kept
            self.loss.load_state_dict(state)
            try:
                with self._noise(step, number, len(shards)), pooling(adder()):
                    value += self.loss.loss_and_grads(model, guide, shard)
            except NotFinite as error:
                failure = error
            report.update(self.loss.report)
        self.loss.report = dict(report)
        for kept in self.loss.terms.state_dict().values():
            self.team.copy_leaders(kept)
        if self.team.any(failure is not None):
            for parameter in self.parameters:
                parameter.grad = None
            raise failure or NotFinite(f"Step {step + 1}: another process's loss is not finite.")
        if self.team.size > 1:
            self._add_gradients()
        return value

    def _rehearse(
        self, model: Callable, guide: Callable, shards: Sequence[Batch]
    ) -> Callable[[], Adder]:
        """Shards that run in turn cannot wait for each other, so a pass finds their sums first."""
        if len(shards) == 1:
            return lambda: self.team.sum
        totals: list[Tensor] = []
        for _ in range(self.loss.poolings):
            asked: list[list[Tensor]] = [[] for _ in shards]
            for number, shard in enumerate(shards):
                adder = partial(_recalled, totals, asked[number])
                with self._noise(self.loss.step, number, len(shards)), pooling(adder):
                    self.loss.loss(model, guide, shard)
            totals = [self.team.sum(torch.stack(each).sum(0)) for each in zip(*asked, strict=True)]
        if not totals:
            return lambda: _undeclared
        return lambda: partial(_recalled, totals, [])

    def _noise(self, step: int, number: int, shards: int) -> AbstractContextManager[None]:
        entropy = self.seed, step, self.team.rank * shards + number
        seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
        return seeded(seed, self.parameters[0].device)

    def _add_gradients(self) -> None:
        """In one message. A weight that no shard used keeps no gradient, so it does not decay."""
        own = torch.tensor([int(each.grad is not None) for each in self.parameters], device="cpu")
        used = [each for each, n in zip(self.parameters, self.team.sum(own), strict=True) if n]
        grads = [torch.zeros_like(each) if each.grad is None else each.grad for each in used]
        total = self.team.sum(torch.cat([grad.flatten() for grad in grads]))
        for each, grad in zip(used, total.split([each.numel() for each in used]), strict=True):
            each.grad = grad.view_as(each)


def _recalled(totals: list[Tensor], asked: list[Tensor], own: Tensor) -> Tensor:
    asked.append(own)
    return totals[len(asked) - 1] if totals else own


def _undeclared(own: Tensor) -> Tensor:
    raise ValueError("A term that pools over the batch must say so, with `poolings = 1`.")
