"""What translators and language models share: lines of text in, one result a line out."""

import math
from collections.abc import Callable, Iterable, Iterator
from numbers import Integral

import numpy as np
import torch
from torch import Tensor

from pyromt.data.batch import Batch
from pyromt.data.encoded import Encoded, Indices, group_by_length
from pyromt.data.text import Cleaned, check_aligned
from pyromt.errors import Diverged, UserError
from pyromt.hardware import batch_budget
from pyromt.messages import log
from pyromt.nn.sharing import shared_work
from pyromt.nn.transformer import Encoding
from pyromt.systems.system import Metrics, System

MAX_SCORED_PIECES = 4096
MOST_DRAWS = 100_000


class TextSystem(System):
    def states(self, lines: Iterable[str]) -> np.ndarray:
        """Each line's mean network state, as [lines, width]. No latent has a part in it."""
        with self.predicting("float32"):
            return self._each(self._encode(lines), lambda batch: self._read(batch.source).mean())

    def _read(self, ids: Tensor) -> Encoding:
        return self.get_submodule("network").encode(ids)  # type: ignore

    def _log_probs(self, batch: Batch, samples: int) -> Tensor:
        raise NotImplementedError

    def _latent_metrics(self, sides: list[Encoded]) -> Metrics:
        return {}

    def _draws_for(self, samples: int) -> int:
        """The memory that `samples` draws of a latent take for a line, in words."""
        return 1

    def _encode(self, *texts: Iterable[str]) -> list[Encoded]:
        cleaned = [Cleaned.of(text) for text in texts]
        check_aligned(cleaned, ["the source", "the target"][: len(texts)])
        sides = [self.vocabulary.encode_all(side) for side in cleaned]
        if refused := _past(MAX_SCORED_PIECES, cleaned, sides):
            limit = f"the limit of {MAX_SCORED_PIECES:,} pieces for scoring"
            raise UserError(f"Past {limit}: {refused}. Split the text into sentences.")
        if long := _past(most := self.settings.max_length, cleaned, sides):
            log.warning(f"Past the model's {most} pieces, and scored whole: {long}.")
        return sides

    def _in_batches(self, sides: list[Encoded], draws: int = 1) -> Iterator[tuple[Indices, Batch]]:
        costs = _longest(sides).clip(min=draws)
        for rows in group_by_length(costs, batch_budget(self.device, 2048)):
            source, *target = (side.padded(rows) for side in sides)
            yield rows, Batch(source, target[0] if target else None).to(self.device)

    def _each(
        self, sides: list[Encoded], compute: Callable[[Batch], Tensor], draws: int = 1
    ) -> np.ndarray:
        """`compute` on batches, put back in the order of the lines."""
        order, found = [], []
        for rows, batch in self._in_batches(sides, draws):
            with shared_work():
                found.append(compute(batch).cpu())
            order.append(rows)
        if not found:
            return np.zeros(0)
        results = torch.cat(found).numpy()[np.concatenate(order).argsort()]
        if not np.isfinite(results).all():
            raise Diverged
        return results

    def _score(self, sides: list[Encoded], samples: int) -> np.ndarray:
        check_draws(samples)
        draws = self._draws_for(samples)
        return self._each(sides, lambda batch: self._log_probs(batch, samples), draws).astype(float)


def check_draws(samples: int) -> None:
    if not (isinstance(samples, Integral) and 1 <= samples <= MOST_DRAWS):
        raise UserError(f"Samples must number from 1 to {MOST_DRAWS:,}, not {samples!r}.")


def perplexity(nats: float) -> float:
    return math.exp(min(nats, 700))


def _past(limit: int, texts: list[Cleaned], sides: list[Encoded]) -> str:
    """Names any lines that have more pieces than `limit`."""
    numbers = ((np.flatnonzero(side.lengths > limit) + 1).tolist() for side in sides)
    places = (text.where(own) for text, own in zip(texts, numbers, strict=True) if own)
    return "; ".join(dict.fromkeys(places))


def _longest(sides: list[Encoded]) -> Indices:
    return np.max([side.lengths for side in sides], axis=0)
