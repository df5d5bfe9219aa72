"""Systems that generate their text from a latent site "z": likelihood, codes and diagnostics."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from pyro import poutine
from torch import Tensor

from pyromt.data.batch import Batch
from pyromt.data.encoded import Encoded
from pyromt.distributions.latents import importance_draws
from pyromt.errors import UserError
from pyromt.hardware import batch_budget, seeded
from pyromt.metrics.collapse import rate, usage
from pyromt.nn.sharing import shared_work
from pyromt.settings import Count, check
from pyromt.systems.generative import Generative, Text
from pyromt.systems.system import Metrics

COLLAPSED_BELOW = 0.1  # nats a sentence
MOST_POINTS = 100_000
_METRIC_DRAWS = 16


class Autoencoder(Generative):
    """Its model draws "z" from a prior that reads nothing, and then "x" and any "y"."""

    def prior(self) -> Any:
        raise NotImplementedError

    def posterior(self, batch: Batch) -> Any:
        """q(z | x), or q(z | x, y) if the guide reads a target and the batch has one."""
        raise NotImplementedError

    @property
    def shares_draws(self) -> bool:
        """Whether z enters only at the output layer, so its draws share a run of the network."""
        return getattr(self.settings, "feed", "output") == "output"

    def codes(self, *texts: Iterable[str]) -> np.ndarray:
        """The guide's mean for each line, as [lines, dimensions]."""
        if not 1 <= len(texts) <= len(self.sides):
            raise UserError(f"{type(self).__name__} reads codes from {' '.join(self.sides)}.")
        with self.predicting():
            codes = self._each(self._encode(*texts), lambda batch: self.posterior(batch).mean)
            return codes.reshape(-1, *self.prior().event_shape)

    def generate(self, codes: Any, greedy: bool = True) -> list[Text]:
        """The text for each row of `codes`."""
        with self.predicting():
            like = self.prior().mean
            z = torch.as_tensor(np.asarray(codes), dtype=like.dtype, device=like.device)
            if z.shape[1:] != like.shape or not z.isfinite().all():
                raise UserError(f"Codes are rows of {len(like)} finite numbers.")
            parts = z.split(self._at_once) if len(z) else []
            return [text for part in parts for text in self._write(len(part), {"z": part}, greedy)]

    def homotopy(self, first: str, last: str, points: int = 10) -> list[Text]:
        """Greedy text at even steps along the line between two sentences' codes, ends included."""
        check("n", points, Count)
        if not 2 <= points <= MOST_POINTS:
            raise UserError(f"A homotopy has from 2 to {MOST_POINTS:,} points.")
        start, end = self.codes([first, last])
        return self.generate(np.linspace(start, end, points))

    def diagnose(self, metrics: Metrics) -> list[str]:
        if metrics["information"] >= COLLAPSED_BELOW:
            return super().diagnose(metrics)
        remedy = "Raise --min-rate" if metrics["kl"] < 1 else "Raise --dimensions"
        return [
            *super().diagnose(metrics),
            f"The latent has collapsed: KL is {metrics['kl']:.3f} nats and z holds "
            f"{metrics['information']:z.3f} about the text. {remedy}, or train for longer.",
        ]

    def _draw_latents(self, count: int) -> dict[str, Tensor]:
        return {"z": self.prior().sample((count,))}

    def _draws_for(self, samples: int) -> int:
        return samples if self.shares_draws else max(1, samples // 32)

    def _score(self, sides: list[Encoded], samples: int) -> np.ndarray:
        with shared_work():
            self.prior()  # once for all the batches
            return super()._score(sides, samples)

    def _importance_sample(
        self, batch: Batch, proposals: Sequence[Any], samples: int
    ) -> dict[str, Tensor]:
        """For each draw, log p(z) / (samples q(z)) under "z", and each text's log-likelihood.

        The text seeds the noise, so that a line always gets the same score.
        """
        z, log_weights = importance_draws(self.prior(), proposals, samples, batch.seeds())
        return {"z": log_weights, **self._likelihoods(batch, z)}

    def _likelihoods(self, batch: Batch, z: Tensor) -> dict[str, Tensor]:
        """log p(text | z) [draws, B] at each observed site, a bounded number of draws at a time."""
        size = max(batch.source.numel(), batch.last_side.numel())
        at_once = 1024 if self.shares_draws else max(1, batch_budget(self.device, 4096) // size)
        # Made first: small results left between the large blocks would fragment the heap.
        found = {name: z.new_empty(z.shape[:2]) for name in "xy"[: len(self.sides)]}
        for start in range(0, len(z), at_once):
            draws = slice(start, start + at_once)
            with shared_work():
                model: Any = poutine.condition(self.model, {"z": z[draws]})
                sites: Any = poutine.trace(model).get_trace(batch).nodes
                for name, scores in found.items():
                    scores[draws] = sites[name]["fn"].log_prob(sites[name]["value"])
        return found

    def _latent_metrics(self, sides: list[Encoded]) -> Metrics:
        """The ELBO's two parts in nats a line, and how much of z is in use."""
        prior, guides, totals = self.prior(), [], np.zeros(2)
        with seeded(0, self.device):
            for _, batch in self._in_batches(sides, self._draws_for(_METRIC_DRAWS)):
                guides.append(q := self.posterior(batch))
                z = q.sample((_METRIC_DRAWS if self.shares_draws else 2,))
                likelihood = torch.stack([*self._likelihoods(batch, z).values()]).sum(0).mean(0)
                totals += torch.stack([-likelihood.sum(), rate(q, prior).sum()]).tolist()
            distortion, kl = (totals / len(sides[0].lengths)).tolist()
            parts = {"elbo": -distortion - kl, "distortion": distortion, "kl": kl}
            return parts | usage(guides, prior)
