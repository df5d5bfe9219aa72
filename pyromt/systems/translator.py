"""Translating, scoring and evaluating, for any system whose model has a `Words` site "y"."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from pyromt.data.batch import Batch
from pyromt.data.contrastive import Case, Item
from pyromt.data.symbols import FIRST_OUTPUT
from pyromt.data.text import Cleaned, check_aligned, clean_lines
from pyromt.decode.options import Decoding
from pyromt.distributions import Words
from pyromt.distributions.latents import choose
from pyromt.errors import UserError, name_lines
from pyromt.hardware import seeded
from pyromt.messages import log, quietly
from pyromt.metrics.contrast import accuracies
from pyromt.metrics.translation import bleu_and_chrf
from pyromt.systems.lines import LineTranslator, Translation
from pyromt.systems.prediction import Pick, translations
from pyromt.systems.system import Metrics
from pyromt.systems.text import TextSystem, perplexity

_LINES_AT_ONCE = 4096
_MARGINAL_DRAWS = 16


class Translator(TextSystem):
    criterion = ("chrf", 1)
    length_penalty: ClassVar[float] = 1.0

    def translate(self, lines: Iterable[str], **options: Any) -> list[str]:
        """One translation a line, or `nbest` or `samples` consecutive ones. See `Decoding`."""
        return [each.text for found in self.candidates(lines, **options) for each in found]

    def candidates(self, lines: Iterable[str], **options: Any) -> Iterator[list[Translation]]:
        """Each line's translations with their log-probabilities, reading `lines` as it goes."""
        ids = options.pop("documents", None)
        decoding, start = Decoding.of(options), 1
        self._settle_latent(decoding)
        if decoding.length_penalty is None:
            decoding.length_penalty = self.length_penalty
        translator = LineTranslator(
            self,
            lambda source, _, pick, draws: self.targets(source, pick, draws),
            decoding,
            self._draws_for(_MARGINAL_DRAWS),
        )
        size = max(1, 32 * _LINES_AT_ONCE // max(32, decoding.drawn + (decoding.references or 0)))
        for chunk in self._source_chunks(clean_lines(lines), ids, size):
            seed = None if decoding.seed is None else hash((decoding.seed, start))
            with self.predicting(), seeded(seed, self.device):
                found = self._translate_chunk(translator, chunk, start)
            if cut := [n for n, each in enumerate(found, start) if any(t.cut_off for t in each)]:
                log.warning(f"Output reached its length limit (--max-pieces): {name_lines(cut)}.")
            yield from found
            start += len(chunk)

    def score(
        self, sources: Iterable[str], targets: Iterable[str], samples: int = 64
    ) -> list[float]:
        """log p(target | source) in nats. A latent is marginalised with `samples` draws."""
        with self.predicting("float32"):
            return self._score(self._encode(sources, targets), samples).tolist()

    def evaluate(
        self,
        *sides: Sequence[str],
        tokeniser: str | None = None,
        latent_samples: int = 64,
        **options: Any,
    ) -> Metrics:
        """Takes sources, then one or more references. Likelihoods use the first reference."""
        self._refuse(options.keys() & {"documents"})
        sources, *references = self._to_evaluate(sides, options)
        pairs = self._encode(sources, references[0])
        metrics = bleu_and_chrf(self.translate(sources, **options), references, tokeniser)
        with self.predicting():
            nll = -float(self._score(pairs, latent_samples).sum() / pairs[1].lengths.sum())
            likelihood = {"nll": nll, "perplexity": perplexity(nll)}
            return metrics | likelihood | self._latent_metrics(pairs)

    def contrast(self, items: Sequence[Item]) -> Metrics:
        """How often the right translation outscores every wrong one, in percent with intervals."""
        return accuracies(items, self.contrast_scores(items))

    def contrast_scores(self, items: Sequence[Item]) -> list[list[float]]:
        """Each candidate's log-probability, the right one's first. Copies get the same score."""
        if not items:
            raise UserError("There are no contrastive items to score.")
        distinct = [*dict.fromkeys(case for item in items for case in item.cases)]
        scores = dict(zip(distinct, self._score_last(distinct), strict=True))
        return [[scores[case] for case in item.cases] for item in items]

    def validate(self, *sides: Sequence[str]) -> Metrics:
        with quietly():  # a model that has barely trained runs into the length limit
            return self.evaluate(*sides, latent_samples=16)

    def diagnose(self, metrics: Metrics) -> list[str]:
        settings: Any = self.settings
        constrained = getattr(settings, "softmax_constraint", None)
        if constrained and metrics.get("step", np.inf) <= settings.softmax_free_steps:
            return [
                "The best weights are from before the softmax constraint began. Train for longer, "
                "or lower --softmax-free-steps."
            ]
        return []

    def mean_softmax(self, sources: Iterable[str], targets: Iterable[str]) -> np.ndarray:
        """Each piece's probability under the decoder, averaged over the targets' positions."""
        pairs, total = self._encode(sources, targets), np.zeros(len(self.vocabulary))
        with self.predicting("float32"):
            for _, batch in self._in_batches(pairs):
                source, target = batch.pair
                scores = self.targets(source, partial(choose, how="mean")).word_scores(target)
                total[FIRST_OUTPUT:] += scores.log_softmaxes().exp().sum(0).cpu().numpy()
        return total / pairs[1].lengths.sum()

    def targets(self, source: Tensor, pick: Pick, draws: int | None = None) -> Words:
        """The distribution over translations, once `pick` has chosen any latent."""
        return translations(self.model, source, pick, draws)

    def _to_evaluate(self, sides: Sequence[Sequence[str]], options: Any) -> list[Cleaned]:
        if len(sides) < 2 or not sides[0]:
            raise UserError("Evaluation needs source sentences and at least one reference.")
        cleaned = [Cleaned.of(side) for side in sides]
        check_aligned(cleaned, ["the source", *["a reference"] * (len(sides) - 1)])
        if Decoding.of(options).outputs > 1:
            raise UserError("Evaluation scores one translation a line: drop --nbest, or add --mbr.")
        if not any(cleaned[1]):
            raise UserError("Evaluation needs a reference that is not blank.")
        lines = enumerate(zip(*cleaned[:2], strict=True), 1)
        if unmatched := [number for number, (x, y) in lines if bool(x) != bool(y)]:
            log.warning(f"One side is blank, and is scored as it is: {name_lines(unmatched)}.")
        return cleaned

    def _source_chunks(
        self, lines: Iterator[str], ids: Iterable[str] | None, size: int
    ) -> Iterator[list]:
        self._refuse([] if ids is None else ["documents"])
        while chunk := [*islice(lines, size)]:
            yield chunk

    def _translate_chunk(
        self, translator: LineTranslator, chunk: list, first_number: int
    ) -> list[list[Translation]]:
        return translator.translate(chunk, first_number)

    def _score_last(self, cases: list[Case]) -> list[float]:
        """Each case's last pair. It is scored once, so that context cannot even round it."""
        pairs = [*dict.fromkeys(case[-1] for case in cases)]
        sources, targets = zip(*pairs, strict=True)
        scores = dict(zip(pairs, self.score(sources, targets), strict=True))
        return [scores[case[-1]] for case in cases]

    def _settle_latent(self, decoding: Decoding) -> None:
        """Checks how `decoding` takes z, and fills in any default of this system's."""
        if decoding.code is not None or decoding.latent:
            raise UserError(f"{type(self).__name__} has no latent variable to choose or set.")

    def _log_probs(self, batch: Batch, samples: int) -> Tensor:
        source, target = batch.pair
        return self.targets(source, partial(choose, how="mean")).log_prob(target)
