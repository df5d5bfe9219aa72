"""Translating, scoring and evaluating, for any system whose model has a `Words` site "y"."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from pyromt.data.batch import Batch, Encoded, Indices, group_by_length
from pyromt.data.symbols import PAD
from pyromt.data.text import check_aligned, clean_lines
from pyromt.decode.options import Decoding
from pyromt.decode.segments import segments
from pyromt.decode.stepper import Decoded
from pyromt.distributions.latents import choose, from_code
from pyromt.distributions.words import default_limit
from pyromt.errors import UserError, name_lines
from pyromt.hardware import seeded
from pyromt.messages import log
from pyromt.metrics.translation import bleu_and_chrf
from pyromt.nn.layout import move
from pyromt.nn.sharing import shared_work
from pyromt.settings import Count, check
from pyromt.systems.prediction import translations
from pyromt.systems.system import Metrics, System

MAX_SCORED_PIECES = 4096
_LINES_AT_ONCE = 4096


class Translation(NamedTuple):
    text: str
    log_prob: float
    """Of its pieces and EOS, given the source and the chosen z."""
    cut_off: bool = False
    """Whether the length limit ended it."""


class Translator(System):
    criterion = ("chrf", 1)

    def translate(self, lines: Iterable[str], **options: Any) -> list[str]:
        """One translation a line, or `nbest` or `samples` consecutive ones. See `Decoding`."""
        return [each.text for found in self.candidates(lines, **options) for each in found]

    def candidates(self, lines: Iterable[str], **options: Any) -> Iterator[list[Translation]]:
        """Each line's translations with their log-probabilities, reading `lines` as it goes."""
        decoding, sources, start = Decoding.of(options), clean_lines(lines), 1
        if decoding.code is not None or decoding.latent:
            self._require_latent()
        while chunk := list(
            islice(sources, max(1, 32 * _LINES_AT_ONCE // max(32, decoding.outputs)))
        ):
            seed = None if decoding.seed is None else hash((decoding.seed, start))
            with self.predicting(), seeded(seed, self.device):
                found = self._translate_lines(chunk, decoding, start)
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
        sources, *references = sides = tuple(list(clean_lines(side)) for side in sides)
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
        sides = [list(clean_lines(side)) for side in (sources, targets)]
        check_aligned(sides, ["the source", "the target"])
        pairs = [Encoded.of(self.vocabulary.encode_lazily(side)) for side in sides]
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
        for rows in group_by_length(costs, 2048 * self._batch_scale):
            yield rows, Batch(pairs[0].padded(rows), pairs[1].padded(rows)).to(self.device)

    def _score(self, pairs: list[Encoded], samples: int) -> np.ndarray:
        check("samples", samples, Count)
        scores = np.zeros(len(pairs[0].lengths))
        for rows, batch in self._in_batches(pairs, self._draws_for(samples)):
            with shared_work():
                scores[rows] = self._log_probs(batch, samples).tolist()
        return scores

    def _draws_for(self, samples: int) -> int:
        return 1

    @property
    def _batch_scale(self) -> int:
        """A CPU is quickest on what fits its cache, a GPU on much more."""
        return 1 if self.device.type == "cpu" else 8

    def _translate_lines(
        self, lines: list[str], decoding: Decoding, start: int
    ) -> list[list[Translation]]:
        limit, parts, long = self.settings.max_length, [], []
        for number, (line, ids) in enumerate(
            zip(lines, self.vocabulary.encode(lines), strict=True)
        ):
            if not line.strip():
                parts.append([])
            elif len(ids) > limit:
                parts.append(segments(line, self.vocabulary, limit))
                long.append(start + number)
            else:
                parts.append([ids])
        if long:
            where = name_lines(long, most=len(long))
            log.warning(f"Past the model's {limit} pieces, and translated in parts: {where}.")
        found = iter(
            self._translate_ids(Encoded.of(ids for line in parts for ids in line), decoding)
        )
        return [_joined([next(found) for _ in line], decoding.outputs) for line in parts]

    def _translate_ids(self, sources: Encoded, decoding: Decoding) -> list[list[Translation]]:
        found: list[list[Translation]] = [[] for _ in sources.lengths]
        budget, costs = 32768 * self._batch_scale, sources.lengths.clip(min=16)
        for rows in group_by_length(costs * (decoding.samples or decoding.width), budget):
            source = move(sources.padded(rows), self.device)
            limits = default_limit(sources.lengths[rows]).clip(min=decoding.min_pieces or 0)
            limits[:] = decoding.max_pieces or limits
            with shared_work():
                for decoded in self._decode(source, decoding, max(8, budget // costs[rows[0]])):
                    for row, each in zip(rows, self._spell(decoded, limits), strict=True):
                        found[row] += each
        return found

    def _decode(self, source: Tensor, decoding: Decoding, most_draws: int) -> Iterator[Decoded]:
        pick = partial(choose, how=decoding.latent or ("sample" if decoding.samples else "mean"))
        if decoding.code is not None:
            pick = partial(from_code, code=decoding.code)
        if decoding.samples:
            for done in range(0, decoding.samples, most_draws):
                draws = int(min(most_draws, decoding.samples - done))
                words = translations(self.model, source, pick, draws)
                yield words.draw(decoding.min_pieces or 0, decoding.max_pieces)
        else:
            shortest = 1 if decoding.min_pieces is None else decoding.min_pieces
            beam = translations(self.model, source, pick).search(
                decoding.width, decoding.length_penalty, shortest, decoding.max_pieces
            )
            yield Decoded(beam.ids[:, : decoding.nbest], beam.log_probs[:, : decoding.nbest])

    def _spell(self, decoded: Decoded, limits: Indices) -> Iterator[list[Translation]]:
        lengths = (decoded.ids != PAD).sum(-1).masked_fill(decoded.log_probs.isinf(), 0)
        ids, log_probs = decoded.ids.cpu().numpy(), decoded.log_probs.tolist()
        for *sentence, limit in zip(ids, lengths.tolist(), log_probs, limits.tolist(), strict=True):
            yield [
                Translation(self.vocabulary.decode(row[:length].tolist()), log_prob, length > limit)
                for row, length, log_prob in zip(*sentence, strict=True)
            ]


def _joined(parts: list[list[Translation]], outputs: int) -> list[Translation]:
    """Joins the k-th translation of each part of a line. A blank line has no parts."""
    if len(parts) == 1:
        return parts[0]
    return [
        Translation(
            " ".join(part[k].text for part in parts),
            math.fsum(part[k].log_prob for part in parts),
            any(part[k].cut_off for part in parts),
        )
        for k in range(outputs)
    ]
