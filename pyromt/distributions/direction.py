"""One direction's HMM, between torch's tensors and the kernels' arrays."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pyromt.data.encoded import group_by_length
from pyromt.data.lexicon import Lexicon
from pyromt.data.symbols import BOS, EOS, PAD
from pyromt.distributions import chain
from pyromt.distributions.chain import BUCKETS, Floats, Ints
from pyromt.distributions.translations import Side, TranslationTable
from pyromt.hardware import side_by_side, workers

Parts = Iterator[tuple[np.ndarray, Side, Side]]

CELLS_AT_ONCE = 2**21


class Counts(NamedTuple):
    """Expected counts, laid out like the probabilities."""

    translations: Floats
    jumps: Floats


class Direction:
    """`jumps` has BUCKETS for each word in turn. BOS's lead to the first link.

    Grids are [B, N made words, 1 + M given words], with NULL first.
    """

    def __init__(
        self, table: TranslationTable, translations: Tensor, jumps: Tensor, null: float
    ) -> None:
        self.table, self.translations, self.jumps, self.null = table, translations, jumps, null
        self._translations = translations.float().numpy(force=True)
        self._jumps = jumps.float().numpy(force=True).reshape(-1, BUCKETS)

    def no_counts(self) -> Counts:
        return Counts(np.zeros_like(self._translations), np.zeros_like(self._jumps))

    def ratios(self, given: Side, made: Side) -> Floats:
        return self.table.ratios(self._translations, given, made)

    def infer(
        self, ratios: Floats, given: Side, made: Side, counts: Counts | None = None
    ) -> np.ndarray:
        """Turns `ratios` into link posteriors, and gives log-likelihoods. It may count jumps."""
        rows, lengths = _jump_rows(given), np.array([given.lengths, made.lengths])
        jumps = self._jumps[:0] if counts is None else counts.jumps
        found = chain.forward_backward(ratios, self._jumps, rows, lengths, self.null, jumps)
        return found + self._log_frequencies(made)

    def infer_unordered(self, ratios: Floats, given: Side, made: Side) -> np.ndarray:
        """The same under IBM-1, where every position is equally likely."""
        lengths = np.array([given.lengths, made.lengths])
        return chain.uniform(ratios, lengths, self.null) + self._log_frequencies(made)

    def count(self, links: Floats, ratios: Floats, given: Side, made: Side, counts: Counts) -> None:
        """Adds `links` to the counts of translations, and spoils `ratios`."""
        with np.errstate(invalid="ignore"):  # padding is 0 / 0, and is not read
            weights = np.divide(links, ratios, out=ratios)
        self.table.count(counts.translations, weights, self._translations, given, made)

    def draw(self, ids: Tensor, length: int) -> Tensor:
        """So many words, given one sentence."""
        classes, state, links = self.table.lexicon.word_classes, 0, []
        given = Side.of(ids[None].numpy(force=True), classes)
        moves = torch.from_numpy(chain.matrix(self._jumps, _jump_rows(given)[0], self.null))
        for _ in range(length):
            links.append(int(moves[state].multinomial(1)))
            state = links[-1] or state
        every_word = Side.of(np.arange(EOS + 1, len(classes))[None], classes)
        words = self.ratios(given, every_word)[0].T * self.table.frequencies[EOS + 1 :]
        return torch.from_numpy(words[links]).multinomial(1)[:, 0] + EOS + 1

    def _log_frequencies(self, made: Side) -> np.ndarray:
        real = np.arange(made.ids.shape[1]) < made.lengths[:, None]
        return self.table.log_frequencies[made.classes[..., 0]].sum(1, where=real)


def in_parts[T](work: Callable[[Parts], T], lexicon: Lexicon, *sides: Tensor) -> list[T]:
    """Gives each core its share of a batch, as rows and both sides of a few parts."""
    ids = [side.numpy(force=True) for side in sides]
    cells = np.maximum(*((side != PAD).sum(1) for side in ids)) ** 2

    def parts(rows: np.ndarray) -> Parts:
        for part in group_by_length(cells, CELLS_AT_ONCE, rows):
            one, other = (Side.of(side[part], lexicon.word_classes) for side in ids)
            yield part, one, other

    rows, cpu = np.argsort(cells, kind="stable"), torch.device("cpu")
    count = min(workers(cpu), len(rows))
    return side_by_side(work, [parts(rows[start::count]) for start in range(count)], cpu)


def _jump_rows(given: Side) -> Ints:
    return np.pad(given.classes[..., 0], ((0, 0), (1, 0)), constant_values=BOS)
