"""A PyroOptim that updates all parameters at once."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from pyro.optim import PyroOptim
from torch import Tensor, nn


class FusedAdamW(PyroOptim):
    """One fused AdamW with global clipping, linear warm-up and inverse-square-root decay.

    Pyro's own optimisers make one optimiser a tensor and clip each alone. This one keeps its own
    list of parameters, because SVI passes them as an unordered set. Only matrices decay.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        learning_rate: float,
        warmup: int = 1,
        weight_decay: float = 0.0,
        clip_norm: float = math.inf,
    ) -> None:
        super().__init__(torch.optim.AdamW, {})
        self.parameters = list(parameters)
        self.peak, self.warmup, self.clip_norm = learning_rate, warmup, clip_norm
        self.steps = 0
        groups = [
            {"params": [p for p in self.parameters if p.dim() > 1], "weight_decay": weight_decay},
            {"params": [p for p in self.parameters if p.dim() <= 1], "weight_decay": 0.0},
        ]
        self.adam = torch.optim.AdamW(groups, learning_rate, betas=(0.9, 0.98), fused=True)

    @property
    def learning_rate(self) -> float:
        """The rate of the latest step."""
        steps = max(1, self.steps)
        return self.peak * min(steps / self.warmup, math.sqrt(self.warmup / steps))

    def __call__(self, params: Any = None, *args: Any, **kwargs: Any) -> None:
        if unknown := set(params or ()).difference(self.parameters):
            raise ValueError(
                f"{len(unknown)} of the model's parameters were not given to the optimiser, and "
                "would never train. Make each an nn.Parameter of the system, not a bare pyro.param."
            )
        self.steps += 1
        for group in self.adam.param_groups:
            group["lr"] = self.learning_rate
        norm = nn.utils.get_total_norm([p.grad for p in self.parameters if p.grad is not None])
        # The fused kernel divides by this, which clips without another pass over the gradients.
        self.adam.grad_scale = (norm / self.clip_norm).clamp(min=1).float()  # type: ignore
        self.adam.step()
        self.adam.zero_grad()  # to None, which spares SVI from allocating zeros

    def get_state(self) -> dict[str, Any]:
        return {"steps": self.steps, "adam": self.adam.state_dict()}

    def set_state(self, state_dict: dict[str, Any]) -> None:
        self.steps = state_dict["steps"]
        self.adam.load_state_dict(state_dict["adam"])
