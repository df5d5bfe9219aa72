"""Drawing text from a system that needs no input: its site "x", and then any site "y"."""

from collections.abc import Iterator
from typing import Any

import torch
from pyro import poutine
from torch import Tensor

from pyromt.data.batch import Batch
from pyromt.data.symbols import EOS, PAD
from pyromt.distributions import Words
from pyromt.hardware import batch_budget, seeded
from pyromt.nn.sharing import shared_work
from pyromt.settings import Count, Natural, check
from pyromt.systems.prediction import words_at
from pyromt.systems.text import TextSystem

# A sentence, or for a model of two texts a pair.
Text = Any


class Generative(TextSystem):
    def sample(self, n: int = 1, greedy: bool = False, seed: int | None = None) -> list[Text]:
        """`n` ancestral samples. With `greedy`, only z is drawn, and the words follow greedily."""
        return list(self.samples(n, greedy, seed))

    def samples(self, n: int, greedy: bool = False, seed: int | None = None) -> Iterator[Text]:
        """`sample`, as it goes."""
        for count, own_seed in in_rounds(n, self._at_once, seed):
            with self.predicting(), seeded(own_seed, self.device):
                texts = self._write(count, self._draw_latents(count), greedy)
            yield from texts

    @property
    def _at_once(self) -> int:
        return batch_budget(self.device, 256)

    def _draw_latents(self, count: int) -> dict[str, Tensor]:
        return {}

    def _write(self, count: int, latents: dict[str, Tensor], greedy: bool) -> list[Text]:
        model: Any = poutine.condition(self.model, latents)
        blank = Batch(torch.full((count, 1), EOS, device=self.device))
        with shared_work():
            texts = [_decode(words_at("x", model, blank), greedy)]
            if len(self.sides) == 2:
                texts.append(_decode(words_at("y", model, Batch(texts[0])), greedy))
        spelled = [[self.vocabulary.decode(row) for row in ids.tolist()] for ids in texts]
        return spelled[0] if len(texts) == 1 else list(zip(*spelled, strict=True))


def in_rounds(n: int, at_once: int, seed: int | None) -> Iterator[tuple[int, int | None]]:
    """How many of `n` samples each round draws, and under which seed."""
    check("n", n, Count)
    check("seed", seed or 0, Natural)
    for start in range(0, n, at_once):
        yield min(at_once, n - start), seed if seed is None else hash((seed, start))


def _decode(words: Words, greedy: bool) -> Tensor:
    ids = (words.search(1) if greedy else words.draw()).ids[:, 0]
    return ids[:, : int((ids != PAD).sum(1).max())]
