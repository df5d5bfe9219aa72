"""Translators with a latent site "z": marginal likelihood, codes and collapse."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from pyro import poutine
from torch import Tensor
from torch.distributions import Distribution

from pyromt.data.batch import Batch
from pyromt.data.encoded import Encoded
from pyromt.decode.options import Decoding
from pyromt.distributions.latents import importance_draws, to_codes
from pyromt.errors import UserError
from pyromt.hardware import seeded
from pyromt.metrics.collapse import collapse_metrics
from pyromt.nn.sharing import shared_work
from pyromt.systems.prediction import translations
from pyromt.systems.system import Metrics
from pyromt.systems.translator import Translator

COLLAPSED_BELOW = 0.02  # nats a sentence


class LatentTranslator(Translator):
    """Its model draws "z" given the source and then "y"; its guide draws "z" given the pair."""

    remedy = "Use the model micvae, which is built to resist collapse."

    def codes(
        self, sources: Iterable[str], targets: Iterable[str] | None = None
    ) -> list[tuple[float, ...]]:
        """The guide's most probable z for each pair, as `translate(code=...)` takes it."""
        if targets is None:
            raise UserError(f"{type(self).__name__} reads codes from SOURCE TARGET.")
        pairs = self._encode(sources, targets)
        found = {}
        with self.predicting(), seeded(0, self.device):
            for rows, batch in self._in_batches(pairs):
                codes = to_codes(self._posterior(batch)).tolist()
                found.update(zip(rows.tolist(), map(tuple, codes), strict=True))
        return [found[row] for row in range(len(found))]

    def diagnose(self, metrics: Metrics) -> list[str]:
        if min(metrics["kl"], metrics["information_y"]) >= COLLAPSED_BELOW:
            return super().diagnose(metrics)
        return [
            *super().diagnose(metrics),
            f"The latent has collapsed: KL is {metrics['kl']:.3f} nats and I(z;y) is "
            f"{metrics['information_y']:.3f}, so z adds nothing to the source. {self.remedy}",
        ]

    def _settle_latent(self, decoding: Decoding) -> None:
        pass

    def _draws_for(self, samples: int) -> int:
        return samples

    def _posterior(self, batch: Batch) -> Distribution:
        site: Any = poutine.trace(self.guide).get_trace(batch).nodes["z"]
        return site["fn"]

    def _log_probs(self, batch: Batch, samples: int) -> Tensor:
        """Importance sampling, with half the draws from the prior and half from the guide.

        Weights are then at most 2, however badly the guide fits, and the estimate of p(y|x) is
        unbiased. The text seeds the noise, so that a pair always gets the same score.
        """
        source, target = batch.pair
        log_weights = []

        def draw(prior: Distribution) -> Tensor:
            z, weights = importance_draws(prior, [prior, guide], samples, batch.seeds())
            log_weights.append(weights)
            return z

        with seeded(0, self.device):
            guide = self._posterior(batch)
        with seeded(0, self.device):
            words = translations(self.model, source, draw)
        return (words.log_prob(target) + log_weights[0]).logsumexp(0)

    def _latent_metrics(self, sides: list[Encoded]) -> Metrics:
        """Collapse metrics, and the decoder's NLL with each pair's own z and with another's."""
        batches = [batch for _, batch in self._in_batches(sides)]
        with seeded(0, self.device):
            guides = [self._posterior(batch) for batch in batches]
            own = torch.cat([guide.sample() for guide in guides])
            others = own[torch.randperm(len(own), device=own.device)]
            both = torch.stack([own, others]).split([len(batch) for batch in batches], dim=1)
            priors: list[Distribution] = []
            totals = np.zeros(2)
            for batch, z in zip(batches, both, strict=True):
                totals += self._decoder_log_probs(batch, z, priors).sum(1).tolist()
            metrics = collapse_metrics(guides, priors)
        with_own, with_others = (-totals / sides[1].lengths.sum()).tolist()
        return metrics | {"decoder_nll": with_own, "shuffled_decoder_nll": with_others}

    def _decoder_log_probs(self, batch: Batch, z: Tensor, priors: list[Distribution]) -> Tensor:
        def note_prior(prior: Distribution) -> Tensor:
            priors.append(prior)
            return z

        source, target = batch.pair
        with shared_work():
            words = translations(self.model, source, note_prior)
            return words.unmixed().log_prob(target)
