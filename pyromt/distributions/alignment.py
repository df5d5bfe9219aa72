"""A sentence given another, with the alignment between them summed out."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from pyro.distributions import TorchDistribution
from torch import Tensor
from torch.distributions import constraints

from pyromt.data.batch import group_by_length
from pyromt.data.lexicon import Lexicon
from pyromt.data.symbols import BOS, EOS, PAD
from pyromt.distributions import chain
from pyromt.distributions.chain import BUCKETS, Floats, Ints
from pyromt.distributions.translations import Side, TranslationTable
from pyromt.hardware import side_by_side, workers

T = TypeVar("T")

CELLS_AT_ONCE = 2**21


class Counts(NamedTuple):
    """Probabilities, or expected counts laid out like them."""

    translations: Floats
    jumps: Floats

    def zeros(self) -> "Counts":
        return Counts(*map(np.zeros_like, self))


class Direction(NamedTuple):
    """One direction's HMM, as NumPy arrays for the kernels."""

    table: TranslationTable
    probabilities: Counts
    null: float

    @classmethod
    def of(
        cls, table: TranslationTable, translations: Tensor, jumps: Tensor, null: float
    ) -> "Direction":
        """`jumps` has BUCKETS for each word in turn. BOS's lead to the first link."""
        arrays = [part.float().numpy(force=True) for part in (translations, jumps)]
        return cls(table, Counts(arrays[0], arrays[1].reshape(-1, BUCKETS)), null)

    def ratios(self, given: Side, made: Side) -> Floats:
        return self.table.ratios(self.probabilities.translations, given, made)

    def infer(
        self, ratios: Floats, given: Side, made: Side, jumps: Floats | None = None
    ) -> np.ndarray:
        """Turns `ratios` into link posteriors, adds to any `jumps`, and gives log-likelihoods."""
        own, lengths = self.probabilities.jumps, np.array([given.lengths, made.lengths])
        jumps = own[:0] if jumps is None else jumps
        found = chain.forward_backward(ratios, own, _jump_rows(given), lengths, self.null, jumps)
        return found + self._log_frequencies(made)

    def infer_unordered(self, ratios: Floats, given: Side, made: Side) -> np.ndarray:
        """The same under IBM-1, where every position is equally likely."""
        lengths = np.array([given.lengths, made.lengths])
        return chain.uniform(ratios, lengths, self.null) + self._log_frequencies(made)

    def count(self, counts: Counts, links: Floats, ratios: Floats, given: Side, made: Side) -> None:
        """Adds `links` to the counts of translations, and spoils `ratios`."""
        with np.errstate(invalid="ignore"):  # padding is 0 / 0, and is not read
            weights = np.divide(links, ratios, out=ratios)
        self.table.count(counts.translations, weights, self.probabilities.translations, given, made)

    def _log_frequencies(self, made: Side) -> np.ndarray:
        real = np.arange(made.ids.shape[1]) < made.lengths[:, None]
        return self.table.log_frequencies[made.classes[..., 0]].sum(1, where=real)


def _jump_rows(given: Side) -> Ints:
    return np.pad(given.classes[..., 0], ((0, 0), (1, 0)), constant_values=BOS)


def in_parts(
    work: Callable[[Iterator[tuple[np.ndarray, Side, Side]]], T],
    lexicon: Lexicon,
    *sides: Tensor,
) -> list[T]:
    """Gives each core its share of a batch, as rows and both sides of a few parts."""
    ids = [side.numpy(force=True) for side in sides]
    cells = np.maximum(*((side != PAD).sum(1) for side in ids)) ** 2

    def parts(rows: np.ndarray) -> Iterator[tuple[np.ndarray, Side, Side]]:
        for part in group_by_length(cells, CELLS_AT_ONCE, rows):
            one, other = (Side.of(side[part], lexicon.word_classes) for side in ids)
            yield part, one, other

    rows, cpu = np.argsort(cells, kind="stable"), torch.device("cpu")
    count = min(workers(cpu), len(rows))
    return side_by_side(work, [parts(rows[start::count]) for start in range(count)], cpu)


class AlignmentHMM(TorchDistribution):
    """p(made | given, length) = sum_a prod_j p(a_j | a_<j) t(made_j | given[a_j]).

    Values are padded ids [B, T]. Samples are as long as the sentences of `like`.
    """

    arg_constraints = {}  # noqa: RUF012  # type: ignore
    support = constraints.independent(constraints.nonnegative_integer, 1)  # type: ignore

    def __init__(
        self,
        table: TranslationTable,
        translations: Tensor,
        jumps: Tensor,
        null: float,
        given: Tensor,
        like: Tensor,
    ) -> None:
        self.translations, self.jumps, self.given, self.like = translations, jumps, given, like
        self.direction = Direction.of(table, translations, jumps, null)
        super().__init__(given.shape[:1], like.shape[1:], validate_args=False)

    def expand(self, batch_shape: Any, _instance: Any = None) -> Any:  # type: ignore
        return self if torch.Size(batch_shape) == self.batch_shape else super().expand(batch_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        if value.dim() > 2:
            return torch.stack([self.log_prob(draw) for draw in value])
        return _LogLikelihood.apply(self.translations, self.jumps, self, value)  # type: ignore

    def sample(self, sample_shape: Any = ()) -> Tensor:
        if sample_shape:
            return torch.stack([self.sample(sample_shape[1:]) for _ in range(sample_shape[0])])
        made = torch.full_like(self.like, PAD)
        for row, length in enumerate(((self.like != PAD).sum(1) - 1).tolist()):
            made[row, :length], made[row, length] = self._draw(self.given[row], length), EOS
        return made

    def _draw(self, ids: Tensor, length: int) -> Tensor:
        (table, probabilities, null), state, links = self.direction, 0, []
        classes = table.lexicon.word_classes
        given = Side.of(ids[None].numpy(force=True), classes)
        moves = torch.from_numpy(chain.matrix(probabilities.jumps, _jump_rows(given)[0], null))
        for _ in range(length):
            links.append(int(moves[state].multinomial(1)))
            state = links[-1] or state
        every_word = Side.of(np.arange(EOS + 1, len(classes))[None], classes)
        words = self.direction.ratios(given, every_word)[0].T * table.frequencies[EOS + 1 :]
        return torch.from_numpy(words[links]).multinomial(1)[:, 0] + EOS + 1


class _LogLikelihood(torch.autograd.Function):
    """The gradient by a log-probability is its expected count."""

    @staticmethod
    def forward(ctx: Any, _: Tensor, jumps: Tensor, hmm: AlignmentHMM, made: Tensor) -> Tensor:
        ctx.hmm, ctx.made, direction, log_probs = hmm, made, hmm.direction, np.empty(len(made))

        def work(parts: Iterator[tuple[np.ndarray, Side, Side]]) -> None:
            for rows, *sides in parts:
                log_probs[rows] = direction.infer(direction.ratios(*sides), *sides)

        in_parts(work, direction.table.lexicon, hmm.given, made)
        return torch.from_numpy(log_probs).to(jumps)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor, None, None]:  # type: ignore
        hmm, direction = ctx.hmm, ctx.hmm.direction

        def work(parts: Iterator[tuple[np.ndarray, Side, Side]]) -> Counts:
            counts = direction.probabilities.zeros()
            for _, *sides in parts:
                ratios = direction.ratios(*sides)
                direction.infer(links := ratios.copy(), *sides, counts.jumps)
                direction.count(counts, links, ratios, *sides)
            return counts

        translations, jumps = torch.zeros_like(hmm.translations), torch.zeros_like(hmm.jumps)
        # Under an ELBO all sentences have the same weight, so this loop runs once.
        for weight in grads[0].unique():
            rows = grads[0] == weight
            for counts in in_parts(work, direction.table.lexicon, hmm.given[rows], ctx.made[rows]):
                for total, part in zip((translations, jumps), counts, strict=True):
                    total += weight * torch.from_numpy(part).flatten().to(total)
        # Redrawn jumps were counted as draws, and each draw raises its row's normaliser.
        draws = jumps.view(-1, BUCKETS).sum(1).repeat_interleave(BUCKETS)
        return translations / hmm.translations, jumps / hmm.jumps - draws, None, None
