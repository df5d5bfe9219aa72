"""Hierarchical models of unigrams, bigrams and skip-bigrams, fitted in two stages.

The training text, with both Dirichlets integrated out (MacKay and Peto 1995):

    alpha ~ Gamma(1, 1)       theta ~ Dir(alpha)              pieces ~ theta
    beta ~ Gamma(1, 0.001)    psi_u ~ Dir(beta E[theta])      pieces after u ~ psi_u

Each group of test text then follows a power of those posterior means:

    centre ~ N(1, 1)          tilt_g ~ N(centre, 1)
    p_g(w) ∝ theta_w ^ tilt_g
    p_g(u, w) ∝ theta_u theta_w (psi_uw / theta_w) ^ tilt_g

At tilt 1 a group is like the training text, and at 0 its pieces are uniform or its pairs are by
chance. Above 1 it exaggerates. An event matters only through its score, the log of what is raised
to the tilt, so events are counted in narrow bins of that.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from scipy.sparse import csr_array
from torch import Tensor

from pyromt.data.encoded import Encoded

from .counting import events
from .histograms import HistogramModel, Histograms, by_line
from .inference import Method, Posterior, infer

_BIN_WIDTH = 0.1  # nats
_RESOLUTION = 0.01  # nats, to which the training model rounds its cells


@dataclass(frozen=True)
class SparseCounts:
    """Rows of counts, as their non-zero cells. Equal cells are merged, and so are equal totals."""

    means: Tensor
    """Each cell's probability under the Dirichlet's mean."""
    counts: Tensor
    copies: Tensor
    totals: Tensor
    rows: Tensor

    @classmethod
    def of(cls, table: np.ndarray, mean: np.ndarray) -> SparseCounts:
        """Rounds means, and counts over 100, by at most half a percent."""
        row, column = table.nonzero()
        steps = [np.log(x) / _RESOLUTION for x in (1 / mean, table[row, column])]
        keys = steps[0].round().astype(int)[column] << 16 | steps[1].round().astype(int)
        _, first, copies = np.unique(keys, return_index=True, return_counts=True)
        cells = mean[column[first]], table[row[first], column[first]], copies
        parts = *cells, *np.unique(table.sum(1), return_counts=True)
        return cls(*(torch.as_tensor(part, dtype=torch.float64) for part in parts))


class SparseDirichletMultinomial(dist.TorchDistribution):
    """Of `SparseCounts`, each row from its own Dir(strength * mean), for one order of events."""

    arg_constraints = {}  # noqa: RUF012  # type: ignore
    support = dist.constraints.nonnegative_integer  # type: ignore

    def __init__(self, strength: Tensor, cells: SparseCounts) -> None:
        self.strength, self.cells = strength, cells
        super().__init__(strength.shape, torch.Size([len(cells.counts)]), validate_args=False)

    def log_prob(self, value: Tensor) -> Tensor:
        strength, cells = self.strength[..., None], self.cells
        in_cells = _log_rising(strength * cells.means, value) @ cells.copies
        return in_cells - _log_rising(strength, cells.totals) @ cells.rows


def training_model(name: str, cells: SparseCounts, rate: float, scale: float = 1.0) -> None:
    strength = scale * pyro.sample(name, dist.Gamma(cells.means.new_ones(()), rate))
    pyro.sample("counts", SparseDirichletMultinomial(strength, cells), obs=cells.counts)


class Tilted(HistogramModel):
    def __init__(self, data: Histograms, base: np.ndarray) -> None:
        """`base` is each bin's probability at tilt 0."""
        super().__init__(data)
        self.log_base = torch.as_tensor(np.log(base))

    def __call__(self) -> None:
        centre = pyro.sample("centre", dist.Normal(self.zero + 1, 1))
        with self.groups():
            tilt = pyro.sample("tilt", dist.Normal(centre, 1))
            self.observe(self.log_base + tilt[..., None] * self.scores)


@dataclass(frozen=True)
class Scorer:
    """The first stage, fitted: the bin of every possible event."""

    pieces: int
    reach: int
    bins: np.ndarray
    scores: np.ndarray
    base: np.ndarray
    posterior: Posterior
    theta: np.ndarray

    @classmethod
    def of_pieces(cls, train: Encoded, pieces: int, method: Method) -> Scorer:
        counts, uniform = _count(train, pieces, 0), np.full(pieces, 1 / pieces)
        cells = SparseCounts.of(counts, uniform)
        posterior = infer(lambda: training_model("alpha", cells, 1.0, pieces), method)
        smoothed = counts[0] + posterior.draws["alpha"].mean().item()
        theta = smoothed / smoothed.sum()
        return cls(pieces, 0, *_binned([np.log(theta)], [1.0], uniform), posterior, theta)

    def of_pairs(self, train: Encoded, reach: int, method: Method) -> Scorer:
        counts, theta = _count(train, self.pieces, reach), self.theta
        cells = SparseCounts.of(counts, theta)
        posterior = infer(lambda: training_model("beta", cells, 1e-3), method)
        beta = posterior.draws["beta"].mean().item()
        rows = [np.log((row / theta + beta) / (row.sum() + beta), dtype="f4") for row in counts]
        return Scorer(self.pieces, reach, *_binned(rows, theta, theta), posterior, theta)

    def model(self, groups: Sequence[Encoded]) -> Tilted:
        def counted(text: Encoded) -> csr_array:
            shape = len(text.lengths), len(self.scores)
            chunks = events(text, self.pieces, self.reach)
            return sum(
                (by_line(lines, self.bins[keys], shape) for lines, keys in chunks), csr_array(shape)
            )

        return Tilted(Histograms(self.scores, [*map(counted, groups)]), self.base)


def _count(text: Encoded, pieces: int, reach: int) -> np.ndarray:
    table = np.zeros((pieces if reach else 1, pieces), np.int32)
    for _, keys in events(text, pieces, reach):
        np.add.at(table.ravel(), keys, np.int32(1))
    return table


def _binned(
    rows: Sequence[np.ndarray], row_weights: Sequence[float] | np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cell's bin, then each bin's score and total weight. No bin is empty."""
    steps = np.stack([(row / _BIN_WIDTH).round().astype(np.int16) for row in rows])
    steps -= (lowest := steps.min())
    size = int(steps.max()) + 1
    base = sum(
        w * np.bincount(row, weights, size) for w, row in zip(row_weights, steps, strict=True)
    )
    used = np.flatnonzero(base)
    renumbered = np.searchsorted(used, np.arange(size)).astype(np.int16)
    return renumbered[steps.ravel()], (used + lowest) * _BIN_WIDTH, np.asarray(base)[used]


def _log_rising(start: Tensor, count: Tensor) -> Tensor:
    return (start + count).lgamma() - start.lgamma()
