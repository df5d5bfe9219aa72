"""Scoring and evaluating, for any system that models one text at its `Words` site "x"."""

from collections.abc import Iterable, Sequence
from typing import Any

from torch import Tensor

from pyromt.data.batch import Batch
from pyromt.data.corpus import Corpus
from pyromt.data.text import Cleaned
from pyromt.errors import UserError
from pyromt.nn.layout import Layout
from pyromt.nn.transformer import Encoding
from pyromt.settings import flag
from pyromt.systems.generative import Generative
from pyromt.systems.prediction import words_at
from pyromt.systems.system import Metrics
from pyromt.systems.text import perplexity


class LanguageModel(Generative):
    sides = ("TEXT",)

    def score(self, lines: Iterable[str], *, samples: int = 64) -> list[float]:
        """log p(line) in nats. A latent is marginalised with `samples` draws."""
        with self.predicting("float32"):
            return self._score(self._encode(lines), samples).tolist()

    def evaluate(self, *sides: Sequence[str], latent_samples: int = 256, **options: Any) -> Metrics:
        """Perplexity for each piece and for each word. Both count the end of the sentence."""
        if options:
            raise UserError(f"A language model has no use for {flag(next(iter(options)))}.")
        if len(sides) != 1:
            raise UserError("A language model is evaluated on one text, a sentence a line.")
        lines = Cleaned(Corpus(sides[0], name="the text").sides[0])  # as in training, none blank
        encoded, words = self._encode(lines), sum(len(line.split()) + 1 for line in lines)
        pieces = int(encoded[0].lengths.sum())
        with self.predicting():
            nats = -float(self._score(encoded, latent_samples).sum())
            latent = self._latent_metrics(encoded)
        metrics = {
            "nll": nats / pieces,
            "perplexity": perplexity(nats / pieces),
            "word_perplexity": perplexity(nats / words),
        }
        if "elbo" in latent:
            metrics["elbo_word_perplexity"] = perplexity(-latent["elbo"] * len(lines) / words)
        return metrics | latent

    def validate(self, *sides: Sequence[str]) -> Metrics:
        return self.evaluate(*sides, latent_samples=16)

    def _log_probs(self, batch: Batch, samples: int) -> Tensor:
        return words_at("x", self.model, batch).log_prob(batch.source)

    def _read(self, ids: Tensor) -> Encoding:
        network: Any = self.get_submodule("network")
        return Encoding(network.decode(ids, None, None), Layout.of(ids))
