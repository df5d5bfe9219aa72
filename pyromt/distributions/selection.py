"""Which of a text's words are read: a gate for each, which may depend on the gates before it."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from pyro.distributions import TorchDistribution
from torch import Tensor, nn
from torch.distributions import Independent, constraints, kl_divergence, register_kl

from pyromt.distributions.latents import choose


class GateMemory(nn.Module):
    def __init__(self, units: int = 30) -> None:
        super().__init__()
        self.gru, self.change = nn.GRU(3, units, batch_first=True), nn.Linear(units, 2)

    def forward(
        self, outputs: Tensor, before: Tensor, state: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        inputs = torch.cat([outputs, before[..., None]], -1)
        states, last = self.gru(inputs.reshape(-1, *inputs.shape[-2:]), state)
        return outputs + self.change(states).view_as(outputs), last


class Selection(TorchDistribution):
    """Gates [B, T], which are 0 past a text's end. `family` makes a gate from `outputs` [B, T, 2].

    With `memory`, a GRU reads each word's outputs and the gate before it, and adds to them.
    """

    arg_constraints = {}  # noqa: RUF012  # type: ignore
    support = constraints.independent(constraints.unit_interval, 1)  # type: ignore

    def __init__(
        self,
        family: Callable[[Tensor], Any],
        outputs: Tensor,
        real: Tensor,
        memory: GateMemory | None = None,
    ) -> None:
        self.family, self.outputs, self.real, self.memory = family, outputs, real, memory
        self.has_rsample = family(outputs[..., :0, :]).has_rsample
        self.drawn = torch.zeros_like(outputs[..., 0])
        super().__init__(real.shape[:-1], real.shape[-1:], validate_args=False)

    def expand(self, batch_shape: Any, _instance: Any = None) -> Selection:  # type: ignore
        if torch.Size(batch_shape) == self.batch_shape:
            return self
        outputs = self.outputs.expand(*batch_shape, -1, -1)
        return Selection(self.family, outputs, self.real.expand(*batch_shape, -1), self.memory)

    def given(self, gates: Tensor) -> Any:
        """Each gate's distribution, had the earlier ones been `gates`."""
        if self.memory is None:
            return self.family(self.outputs)
        before = F.pad(gates[..., :-1], (1, 0))
        return self.family(self.memory(self.outputs.expand(*gates.shape, -1), before)[0])

    def log_prob(self, value: Tensor) -> Tensor:
        return self.given(value).log_prob(value).where(self.real, 0).sum(-1)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        self.drawn = self.expand((*sample_shape, *self.batch_shape))._in_turn("sample")
        return self.drawn

    @property
    def mode(self) -> Tensor:
        """Word by word."""
        return self._in_turn("mode")

    def _in_turn(self, how: str) -> Tensor:
        if self.memory is None:  # words first, so that padding does not move their noise
            return choose(self.family(self.outputs.movedim(-2, 0)), how).movedim(0, -1) * self.real
        gates, state = [torch.zeros_like(self.outputs[..., :1, 0])], None
        for word in self.outputs.split(1, -2):
            outputs, state = self.memory(word, gates[-1], state)
            gates.append(choose(self.family(outputs), how))
        return torch.cat(gates[1:], -1) * self.real


@register_kl(Selection, Selection)
def _kl_to_itself(q: Selection, p: Selection) -> Tensor:
    if q.outputs is not p.outputs:
        raise NotImplementedError
    return q.outputs.new_zeros(q.batch_shape)


@register_kl(Selection, Independent)
def _kl(q: Selection, p: Independent) -> Tensor:
    """Exact for each gate, given those that were last drawn before it."""
    return kl_divergence(q.given(q.drawn), p.base_dist).where(q.real, 0).sum(-1)
