"""What every model here observes: for each group of text, events that fall in bins of a score."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from scipy.sparse import csr_array
from torch import Tensor


@dataclass(frozen=True)
class Histograms:
    scores: np.ndarray
    """Each bin's value: a length, or a log-probability under the training text."""
    lines: list[csr_array]
    """For each group, counts [lines, bins]. The groups' lines answer the same sources."""

    @property
    def counts(self) -> Tensor:
        return torch.as_tensor(np.stack([each.sum(0) for each in self.lines]), dtype=torch.float64)


class HistogramModel:
    """A Pyro model with the observed site "counts" [groups, bins], in a plate of groups."""

    def __init__(self, data: Histograms) -> None:
        self.data, self.counts = data, data.counts
        self.scores = torch.as_tensor(data.scores, dtype=torch.float64)
        self.zero = self.scores.new_zeros(())

    def __call__(self) -> None:
        raise NotImplementedError

    def log_probs(self, draws: dict[str, Tensor]) -> np.ndarray:
        """Of each bin under each draw, as [draws, groups, bins]."""
        sites: Any = poutine.trace(self).get_trace().nodes
        given = {n: v if sites[n]["fn"].batch_shape else v[:, None] for n, v in draws.items()}
        with poutine.trace() as tracer, poutine.condition(data=given):
            self()
        counts: Any = tracer.trace.nodes["counts"]
        return counts["fn"].logits.numpy()

    def groups(self) -> Any:
        return pyro.plate("groups", len(self.counts), dim=-1)

    def observe(self, logits: Tensor) -> None:
        # Unvalidated, because each group has its own total.
        pyro.sample("counts", dist.Multinomial(logits=logits, validate_args=False), obs=self.counts)


def by_line(lines: np.ndarray, bins: np.ndarray, shape: tuple[int, int]) -> csr_array:
    """Counts events, given each one's line and bin."""
    return csr_array((np.ones(len(bins)), (lines, bins)), shape)
