"""From lines of text to their translations: cutting, batching, decoding and spelling."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pyromt.data.encoded import Encoded, Indices, group_by_length
from pyromt.data.symbols import PAD
from pyromt.data.text import Cleaned
from pyromt.decode.options import Decoding
from pyromt.decode.sampling import WHOLE, Truncation
from pyromt.decode.segments import segments
from pyromt.decode.stepper import Decoded
from pyromt.distributions.latents import choose, common_draws, from_code
from pyromt.distributions.words import Words
from pyromt.errors import name_lines
from pyromt.hardware import batch_budget, one_at_a_time, seeded, side_by_side
from pyromt.messages import log
from pyromt.nn.decoder import default_limit
from pyromt.nn.layout import move
from pyromt.nn.sharing import shared_work
from pyromt.systems.prediction import Pick
from pyromt.systems.system import System


class Translation(NamedTuple):
    text: str
    log_prob: float
    """Of its pieces and EOS, given the source and z if one was chosen."""
    cut_off: bool = False
    """Whether the length limit ended it."""


class _Job(NamedTuple):
    rows: Indices
    draws: int | None
    seed: int


@dataclass(frozen=True)
class LineTranslator:
    system: System
    targets: Callable[[Tensor, Indices, Pick, int | None], Words]
    """From some padded sources and their rows."""
    decoding: Decoding
    marginal_draws: int = 1
    """The draws of z that a search sums over."""

    def translate(self, lines: list[str], first_number: int) -> list[list[Translation]]:
        parts = self.split(lines, first_number)
        return self.joined(parts, self.translate_parts(Encoded.of(chain(*parts))))

    def translate_parts(self, sources: Encoded) -> list[list[Translation]]:
        return [*self._decide(sources)] if self.decoding.mbr else self._translate_ids(sources)

    def joined(
        self, parts: list[list[Any]], found: list[list[Translation]]
    ) -> list[list[Translation]]:
        each = iter(found)
        return [_joined([next(each) for _ in line], self.decoding.outputs) for line in parts]

    def split(self, lines: list[str], first_number: int) -> list[list[list[int]]]:
        """The ids of each part of each line."""
        vocabulary, limit = self.system.vocabulary, self.system.settings.max_length
        parts, long = [], []
        for number, (line, ids) in enumerate(zip(lines, vocabulary.encode(lines), strict=True)):
            if not line.strip():
                parts.append([])
            elif len(ids) > limit:
                parts.append(segments(line, vocabulary, limit))
                long.append(first_number + number)
            else:
                parts.append([ids])
        if long:
            where = name_lines(long, most=len(long))
            log.warning(f"Past the model's {limit} pieces, and translated in parts: {where}.")
        return parts

    def _decide(self, sources: Encoded) -> Iterator[list[Translation]]:
        from pyromt.decode.mbr import find_utility, mbr  # it loads Numba

        decoding: Any = self.decoding
        find_utility(decoding.mbr)  # a wrong name is refused before any sampling
        candidates = references = self._translate_ids(sources)
        if decoding.references:
            whole = replace(decoding, samples=decoding.references, **WHOLE._asdict())
            references = replace(self, decoding=whole)._translate_ids(sources)
        for own, judges in zip(candidates, references, strict=True):
            texts = [Cleaned(each.text for each in side) for side in (own, judges)]
            best = mbr(texts[0], texts[1], decoding.mbr, decoding.shortlist)
            yield [own[texts[0].index(best) if best else 0]]

    def _translate_ids(self, sources: Encoded) -> list[list[Translation]]:
        found: list[list[Translation]] = [[] for _ in sources.lengths]
        jobs = list(self._jobs(sources))
        results = side_by_side(partial(self._run, sources), jobs, self.system.device)
        for job, result in zip(jobs, results, strict=True):
            for row, each in zip(job.rows, result, strict=True):
                found[row] += each
        return found

    def _jobs(self, sources: Encoded) -> Iterator[_Job]:
        samples, costs = self.decoding.samples, sources.lengths.clip(min=16)
        budget = batch_budget(self.system.device, 12288)
        # A draw takes about a third of the memory of a hypothesis.
        width = max(self.decoding.width, self.marginal_draws // 3)
        for rows in group_by_length(costs * (samples or width), budget):
            most = max(8, budget // int(costs[rows[0]]) // 8 * 8)
            for done in range(0, samples or 1, most):
                seed = int(torch.randint(2**62, (), device="cpu"))
                yield _Job(rows, samples and min(most, samples - done), seed)

    def _run(self, sources: Encoded, job: _Job) -> list[list[Translation]]:
        decoding, device = self.decoding, self.system.device
        pick, seed = self._pick(job)
        source = move(sources.padded(job.rows), device)
        with torch.no_grad(), shared_work():
            with one_at_a_time, seeded(seed, device):
                words = self.targets(source, job.rows, pick, job.draws)
            decoded = self._decode(words, torch.Generator(device).manual_seed(job.seed + 1))
        limits = default_limit(sources.lengths[job.rows]).clip(min=decoding.min_pieces or 0)
        limits[:] = decoding.max_pieces or limits
        return list(self._spell(decoded, limits))

    def _pick(self, job: _Job) -> tuple[Pick, int]:
        """How to choose z, and the seed to do it under."""
        how = self.decoding.latent or "marginal"
        if self.decoding.code is not None:
            return partial(from_code, code=self.decoding.code), job.seed
        if how != "marginal":
            return partial(choose, how=how), job.seed
        if job.draws:  # an ancestral sample is one from the marginal
            return partial(choose, how="sample"), job.seed
        return partial(common_draws, count=self.marginal_draws), 0

    @torch.inference_mode()
    def _decode(self, words: Words, noise: torch.Generator) -> Decoded:
        decoding = self.decoding
        if decoding.samples:
            truncation = Truncation(decoding.epsilon, decoding.top_k, decoding.top_p)
            return words.draw(decoding.min_pieces or 0, decoding.max_pieces, noise, truncation)
        shortest = 1 if decoding.min_pieces is None else decoding.min_pieces
        assert decoding.length_penalty is not None
        beam = words.search(decoding.width, decoding.length_penalty, shortest, decoding.max_pieces)
        return Decoded(beam.ids[:, : decoding.nbest], beam.log_probs[:, : decoding.nbest])

    def _spell(self, decoded: Decoded, limits: Indices) -> Iterator[list[Translation]]:
        spell = self.system.vocabulary.decode
        lengths = (decoded.ids != PAD).sum(-1).masked_fill(decoded.log_probs.isinf(), 0)
        ids, log_probs = decoded.ids.cpu().numpy(), decoded.log_probs.tolist()
        for *sentence, limit in zip(ids, lengths.tolist(), log_probs, limits.tolist(), strict=True):
            yield [
                Translation(spell(row[:length].tolist()), log_prob, length > limit)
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
