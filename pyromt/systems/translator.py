"""Translating, scoring and evaluating, for any system whose model has a `Words` site "y"."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from pyromt.data.batch import Batch, Encoded, Indices, group_by_length
from pyromt.data.text import Cleaned, check_aligned, clean_lines
from pyromt.decode.options import Decoding
from pyromt.distributions.latents import choose
from pyromt.errors import Diverged, UserError, name_lines
from pyromt.hardware import batch_budget, seeded
from pyromt.messages import log
from pyromt.metrics.translation import bleu_and_chrf
from pyromt.nn.sharing import shared_work
from pyromt.settings import Count, check
from pyromt.systems.lines import LineTranslator, Translation
from pyromt.systems.prediction import translations
from pyromt.systems.system import Metrics, System

MAX_SCORED_PIECES = 4096
_LINES_AT_ONCE = 4096
_MARGINAL_DRAWS = 16


class Translator(System):
    criterion = ("chrf", 1)
    length_penalty: ClassVar[float] = 1.0

    def translate(self, lines: Iterable[str], **options: Any) -> list[str]:
        """One translation a line, or `nbest` or `samples` consecutive ones. See `Decoding`."""
        return [each.text for found in self.candidates(lines, **options) for each in found]

    def candidates(self, lines: Iterable[str], **options: Any) -> Iterator[list[Translation]]:
        """Each line's translations with their log-probabilities, reading `lines` as it goes."""
        decoding, sources, start = Decoding.of(options), clean_lines(lines), 1
        if decoding.code is not None or decoding.latent:
            self._require_latent()
        if decoding.length_penalty is None:
            decoding.length_penalty = self.length_penalty
        translator = LineTranslator(self, decoding, self._draws_for(_MARGINAL_DRAWS))
        while chunk := list(
            islice(sources, max(1, 32 * _LINES_AT_ONCE // max(32, decoding.outputs)))
        ):
            seed = None if decoding.seed is None else hash((decoding.seed, start))
            with self.predicting(), seeded(seed, self.device):
                found = translator.translate(chunk, start)
            if cut := [n for n, each in enumerate(found, start) if any(t.cut_off for t in each)]:
                log.warning(f"Output reached its length limit (--max-pieces): {name_lines(cut)}.")
            yield from found
            start += len(chunk)

    def score(
        self, sources: Iterable[str], targets: Iterable[str], samples: int = 64
    ) -> list[float]:
        """log p(target | source) in nats. A latent is marginalised with `samples` draws."""
        with self.predicting("float32"):
            return self._score(self._encode_pairs(sources, targets), samples).tolist()

    def evaluate(
        self,
        *sides: Sequence[str],
        tokeniser: str | None = None,
        latent_samples: int = 64,
        **options: Any,
    ) -> Metrics:
        """Takes sources, then one or more references. Likelihoods use the first reference."""
        if len(sides) < 2 or not sides[0]:
            raise UserError("Evaluation needs source sentences and at least one reference.")
        sources, *references = sides = tuple(Cleaned.of(side) for side in sides)
        check_aligned(sides, ["the source", *["a reference"] * len(references)])
        if Decoding.of(options).outputs > 1:
            raise UserError("Evaluation scores one translation a line: drop --nbest or --samples.")
        pairs = self._encode_pairs(sources, references[0])
        metrics = bleu_and_chrf(self.translate(sources, **options), references, tokeniser)
        with self.predicting():
            nll = -float(self._score(pairs, latent_samples).sum() / pairs[1].lengths.sum())
            likelihood = {"nll": nll, "perplexity": math.exp(min(nll, 700))}
            return metrics | likelihood | self._latent_metrics(pairs)

    def validate(self, *sides: Sequence[str]) -> Metrics:
        # A model that has barely trained runs into the length limit, which is no news.
        log.addFilter(quiet := lambda record: False)
        try:
            return self.evaluate(*sides, latent_samples=16)
        finally:
            log.removeFilter(quiet)

    def _require_latent(self) -> None:
        raise UserError(f"{type(self).__name__} has no latent variable to choose or set.")

    def _log_probs(self, batch: Batch, samples: int) -> Tensor:
        source, target = batch.pair
        words = translations(self.model, source, partial(choose, how="mean"))
        return words.log_prob(target)

    def _latent_metrics(self, pairs: list[Encoded]) -> Metrics:
        return {}

    def _encode_pairs(self, sources: Iterable[str], targets: Iterable[str]) -> list[Encoded]:
        sides = [Cleaned.of(side) for side in (sources, targets)]
        check_aligned(sides, ["the source", "the target"])
        pairs = [self.vocabulary.encode_all(side) for side in sides]
        lengths = np.maximum(*(side.lengths for side in pairs))
        if refused := (np.flatnonzero(lengths > MAX_SCORED_PIECES) + 1).tolist():
            limit = f"the limit of {MAX_SCORED_PIECES:,} pieces for scoring"
            raise UserError(f"Past {limit}: {name_lines(refused)}. Split the text into sentences.")
        if long := (np.flatnonzero(lengths > self.settings.max_length) + 1).tolist():
            limit = f"the model's {self.settings.max_length} pieces"
            log.warning(f"Past {limit}, and scored whole: {name_lines(long)}.")
        return pairs

    def _in_batches(self, pairs: list[Encoded], draws: int = 1) -> Iterator[tuple[Indices, Batch]]:
        """A draw of the latent costs about as much memory as a word does."""
        costs = np.maximum(*(side.lengths for side in pairs)).clip(min=draws)
        for rows in group_by_length(costs, batch_budget(self.device, 2048)):
            yield rows, Batch(pairs[0].padded(rows), pairs[1].padded(rows)).to(self.device)

    def _score(self, pairs: list[Encoded], samples: int) -> np.ndarray:
        check("samples", samples, Count)
        scores = np.zeros(len(pairs[0].lengths))
        for rows, batch in self._in_batches(pairs, self._draws_for(samples)):
            with shared_work():
                scores[rows] = self._log_probs(batch, samples).tolist()
        if not np.isfinite(scores).all():
            raise Diverged
        return scores

    def _draws_for(self, samples: int) -> int:
        return 1
