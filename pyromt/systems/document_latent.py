"""Document translators with one Gaussian site "z" a document, whose prior reads its source."""

import zlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution, kl_divergence

from pyromt.data.batch import Batch
from pyromt.data.context import Context, Part
from pyromt.data.encoded import Indices
from pyromt.data.outline import Outline, written
from pyromt.data.text import Cleaned
from pyromt.decode.options import Decoding
from pyromt.distributions import Words
from pyromt.distributions.latents import factors
from pyromt.errors import UserError
from pyromt.systems.documents import DocumentTranslator, context_of
from pyromt.systems.latent import COLLAPSED_BELOW
from pyromt.systems.lines import LineTranslator
from pyromt.systems.prediction import Pick, words_at
from pyromt.systems.system import Metrics


class LatentDocumentTranslator(DocumentTranslator):
    prior: Callable[[Sequence[Part]], Any]
    posterior: Callable[[Sequence[Part]], Any]
    reads_history, reach = False, 0

    def evaluate(self, *sides: Sequence[str], **options: Any) -> Metrics:
        """Adds the mean KL of a document."""
        metrics = super().evaluate(*sides, **options)
        lines, marks = written(sides[:2], options.get("documents"))
        encoded = (self.vocabulary.encode_all(Cleaned.of(side)) for side in sides[:2])
        source, target = (side.select(lines) for side in encoded)
        documents = Outline(source, target, marks).parts(sections=False)
        with self.predicting():
            kl = kl_divergence(self.posterior(documents), self.prior(documents))
        return metrics | {"kl": kl.mean().item()}

    def diagnose(self, metrics: Metrics) -> list[str]:
        collapse = f"The latent has collapsed: KL is {metrics['kl']:.3f} nats. Raise --min-rate."
        return super().diagnose(metrics) + [collapse] * (metrics["kl"] < COLLAPSED_BELOW)

    def _settle_latent(self, decoding: Decoding) -> None:
        if decoding.latent == "marginal":
            raise UserError("A document has one z. Use --latent sample or mean, or --code.")

    def _words_of(
        self,
        outline: Outline,
        rows: Indices,
        translator: LineTranslator,
        source: Tensor,
        chosen: Indices,
        pick: Pick,
        draws: int | None,
    ) -> Words:
        """A document's sentences are in many batches, so its text and the seed decide its draw."""
        context, decoding = outline.around(rows[chosen], 2, 0), translator.decoding
        if decoding.code is None and decoding.latent not in ("mean", "mode"):
            pick = partial(_draws, documents_of(context)[0], (), decoding.seed or 0)
        words = words_at("y", self.model, Batch(source, context=context), pick)
        return words.expand((draws, len(source))) if draws else words

    def _score_rows(self, outline: Outline, rows: Indices, samples: int) -> np.ndarray:
        """log p(y_s | x, y_<s) under draws of the prior, which no later target can reach."""
        every = np.arange(len(outline.firsts))
        given_z = self._by_batch(outline, every, partial(self._given_draws, samples), samples)
        totals = given_z.cumsum(0)
        totals -= (totals - given_z)[outline.firsts]
        with_it, before = (np.logaddexp.reduce(each, 1) for each in (totals, totals - given_z))
        return (with_it - before)[rows]

    def _given_draws(self, samples: int, batch: Batch) -> Tensor:
        pick = partial(_draws, documents_of(context_of(batch))[0], (samples,), 0)
        return words_at("y", self.model, batch, pick).log_prob(batch.pair[1]).T


def documents_of(context: Context) -> tuple[list[Part], Indices]:
    """The distinct documents of a batch's own sentences, and which of them each is in."""
    numbers: dict[Part, int] = {}
    which = [numbers.setdefault(context.documents[row], len(numbers)) for row in context.own]
    return [*numbers], np.array(which)


def _draws(documents: list[Part], shape: tuple[int, ...], seed: int, prior: Distribution) -> Tensor:
    normal = factors(prior)
    seeds = (zlib.crc32(np.stack(each.source_bag).tobytes()) for each in documents)
    size = (*shape, normal.loc.shape[-1])
    noise = np.stack([np.random.default_rng([seed, each]).normal(size=size) for each in seeds], -2)
    return normal.loc + normal.scale * torch.from_numpy(noise).to(normal.loc)
