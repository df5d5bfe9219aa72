"""A fitted model of one statistic, as an ArviZ object with its effects and its checks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .checks import Checks, frequency_checks, length_checks
from .datasets import Variables, convergence, inference_data
from .effects import Effect, influence, interval, paired_spread
from .histograms import HistogramModel
from .inference import Posterior


@dataclass(frozen=True)
class Fit:
    statistic: str
    groups: Sequence[str]
    """The references, then each system, and for length last the training text."""
    model: HistogramModel
    posterior: Posterior
    first_stage: Posterior | None = None

    @cached_property
    def log_probs(self) -> np.ndarray:
        return self.model.log_probs(self.posterior.draws)

    @cached_property
    def means(self) -> np.ndarray:
        """Each group's mean score, as [draws, groups]."""
        return np.exp(self.log_probs) @ self.model.data.scores

    @cached_property
    def replicated(self) -> np.ndarray:
        """Counts [draws, groups, bins]."""
        totals = self.model.counts.sum(1).long().numpy()
        return np.random.default_rng(0).multinomial(totals, np.exp(self.log_probs))

    def effects(self) -> list[Effect]:
        sizes = [np.count_nonzero(lines.sum(1)) for lines in self._test_lines]
        found = []
        for group, draws in enumerate(self._log_ratios, 1):
            if (lines := min(sizes[0], sizes[group])) > 1:  # one line says nothing of its spread
                ends = 100 * np.expm1(interval(np.median(draws), draws.std(), int(lines)))
                found.append(Effect.of(self.groups[group], self.statistic, ends))
        return found

    def checks(self) -> dict[str, Checks]:
        check = length_checks if self.statistic == "length" else frequency_checks
        both = zip(self.model.counts.numpy(), self.replicated.swapaxes(0, 1), strict=True)
        return {name: check(*pair) for name, pair in zip(self.groups, both, strict=True)}

    def convergence(self) -> dict[str, float] | None:
        return None if self.posterior.diverging is None else convergence(self.data)

    def save(self, file: Path) -> None:
        self.data.to_netcdf(str(file), engine="h5netcdf")

    @cached_property
    def data(self) -> Any:
        """Its log-likelihood is of each line, which is what LOO should leave out."""
        stages = [self.posterior, *filter(None, [self.first_stage])]
        by_line = np.stack(
            [
                (lines @ self.log_probs[:, g].T).T.astype("f4")
                for g, lines in enumerate(self._test_lines)
            ],
            1,
        )
        name, dims, observed, replicated = self._observations()
        groups: dict[str, Variables] = {
            "posterior": self._latents(stages),
            "posterior_predictive": {name: (dims, replicated)},
            "observed_data": {name: (dims, observed)},
            "log_likelihood": {name: (("text", "line"), by_line)},
        }
        if diverging := [np.asarray(s.diverging) for s in stages if s.diverging is not None]:
            groups["sample_stats"] = {"diverging": ((), np.any(diverging, 0))}
        texts = list(self.groups[: len(self._test_lines)])
        labels = {"group": list(self.groups), "text": texts, "system": texts[1:]}
        return inference_data(groups, labels | {"score": self.model.data.scores})

    @property
    def _test_lines(self) -> list[Any]:
        return self.model.data.lines[: -1 if self.statistic == "length" else None]

    @cached_property
    def _log_ratios(self) -> np.ndarray:
        """[systems, draws]: of the mean length, or of the geometric mean of exp(score)."""
        count = len(self._test_lines)
        means, moves = self.means.T, np.stack([influence(self.model.data, g) for g in range(count)])
        if self.statistic == "length":
            means, moves = np.log(means), moves / np.median(means, 1)[:count, None]
        return np.stack(
            [paired_spread(means[g] - means[0], moves[g] - moves[0]) for g in range(1, count)]
        )

    def _latents(self, stages: list[Posterior]) -> Variables:
        plated = {"shape": ("group", "segment"), "s": ("group",), "tilt": ("group",)}
        latents = {
            name: (plated.get(name, ("segment",)[: draws.dim() - 1]), draws)
            for stage in stages
            for name, draws in stage.draws.items()
        }
        effect = 100 * np.expm1(self._log_ratios.T)
        return latents | {"mean": (("group",), self.means), "effect": (("system",), effect)}

    def _observations(self) -> tuple[str, tuple[str, ...], np.ndarray, np.ndarray]:
        if self.statistic != "length":
            return "count", ("text", "score"), self.model.counts.long().numpy(), self.replicated
        lengths = np.arange(self.replicated.shape[-1], dtype=np.int16)
        observed = np.stack([lines.indices for lines in self._test_lines])
        counts = self.replicated[:, : len(observed)]
        drawn = np.array([[lengths.repeat(each) for each in draw] for draw in counts])
        return (
            "length",
            ("text", "line"),
            observed,
            np.random.default_rng(0).permuted(drawn, axis=2),
        )
