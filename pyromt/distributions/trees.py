"""A CRF over labelled trees whose nodes have any number of children."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pyromt.distributions.chart import Chart, LogPartition, Marginals, draw_rows, packed_spans
from pyromt.distributions.kbest import best_trees, top
from pyromt.distributions.rowwise import Rowwise, deal

DUMMY = 0
_IMPOSSIBLE = -1e12  # finite, so that a probability of 0 times it is 0


class TreeCRF(Rowwise):
    """log p(tree) = the sum of its spans' scores - log Z.

    `scores[..., i, j, A]` is for label A over words i to j inclusive, and -inf forbids it. A tree
    is [..., words, words], with the label of each constituent and 0 elsewhere. `lengths` are the
    sentences' own.

    A tree is scored as binarised rightwards, with the dummy label 0 on the new nodes and on words
    that are no constituent. A dummy over several words can only be a right child, so each tree has
    one derivation, and the entropy and the best tree are those of trees.
    """

    def __init__(self, scores: Tensor, lengths: Tensor | None = None, packed: bool = False) -> None:
        """With `packed`, scores are [..., spans, labels], in the order of `packed_spans`."""
        self.words = math.isqrt(2 * scores.shape[-2]) if packed else scores.shape[-2]
        if scores.shape[-1] < 2 or not (packed or scores.shape[-3] == self.words):
            raise ValueError("Scores must be [..., words, words, labels], with the dummy's first.")
        self._first, self._last = packed_spans(self.words, scores.device)
        if not packed:
            scores = scores.flatten(-3, -2).index_select(-2, self._first * self.words + self._last)
        super().__init__(scores.shape[:-2], (self.words, self.words), scores.device)
        if lengths is None:
            lengths = torch.full_like(self.rows, self.words)
        self.lengths = lengths.expand(self.batch_shape).flatten()
        within = (self._last < self.lengths[:, None])[..., None]
        self.scores = scores.reshape(-1, *scores.shape[-2:]).where(within, 0)

        # From here on, [spans, batch].
        self._is_inner_word = (self._first == self._last)[:, None] & (self.lengths > 1)
        finite = self.scores.nan_to_num(math.nan, neginf=_IMPOSSIBLE)
        self._dummies, self._labels = finite[..., DUMMY], finite[..., DUMMY + 1 :]
        self._real = self._labels.logsumexp(-1).T.contiguous()
        self._any = self._real.logaddexp(self._dummies.T.contiguous())
        self._potentials = torch.stack(
            [self._any.where(self._is_inner_word, self._real), self._any]
        )
        self._chart = Chart(self._potentials, self.lengths, self.words)

    @property
    def diverged(self) -> bool:
        return bool(self._potentials.isnan().any())

    def log_partition(self) -> Tensor:
        return LogPartition.apply(self._potentials, self._chart)[self.rows]  # type: ignore

    def log_prob(self, value: Tensor) -> Tensor:
        """-inf for crossing brackets, no root, a bracket past the end, or an unknown label."""
        shape = torch.broadcast_shapes(value.shape[:-2], self.batch_shape)
        value, rows = value.expand(*shape, -1, -1), self.rows.expand(shape)
        chosen, nodes, is_tree = self.parts(value, self.lengths[rows])
        spans, labels = self.scores.shape[1:]
        cells = rows[..., None] * spans + torch.arange(spans, device=rows.device)
        known = chosen.clamp(0, labels - 1)  # another would read a neighbouring span's score
        total = self.scores.take(cells * labels + known).where(nodes, 0).sum(-1)
        return (total - self.log_partition()).where(is_tree & (known == chosen).all(-1), -torch.inf)

    def parts(self, trees: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each packed span's label and whether it is a node, and whether they make a tree."""
        nodes, is_tree = _binarised(trees != DUMMY, lengths)
        return trees[..., self._first, self._last], nodes[..., self._first, self._last], is_tree

    def marginals(self) -> Tensor:
        """The probability of each label on each span, in the shape of the scores."""
        dummies, real = self._span_marginals()
        labels = real.T[..., None] * self._labels.softmax(-1)
        packed = torch.cat([dummies.T[..., None], labels], -1)
        return self.square(packed.transpose(1, 2)).permute(0, 2, 3, 1)[self.rows]

    def entropy(self) -> Tensor:
        dummies, real = self._span_marginals()
        mean_label = (self._labels.softmax(-1) * self._labels).sum(-1)
        mean_score = (dummies * self._dummies.T + real * mean_label.T).sum(0)
        return self.log_partition() - mean_score[self.rows]

    @torch.no_grad()
    def sample(self, sample_shape: Any = ()) -> Tensor:
        rows, batch = self._rows_of(sample_shape), len(self.lengths)
        draws = rows.numel() // batch
        side, span, row, draw = self._chart.draw(draws).nonzero(as_tuple=True)
        scores = self.scores[row, span].T.contiguous()
        scores[DUMMY].masked_fill_((side == 0) & ~self._is_inner_word[span, row], -torch.inf)
        trees = rows.new_zeros(batch, draws, self.words, self.words)
        trees[row, draw, self._first[span], self._last[span]] = draw_rows(scores.softmax(0))
        return deal(trees, rows)

    @property
    def mode(self) -> Tensor:
        return self.top(1)[0]

    @torch.no_grad()
    def top(self, k: int) -> Tensor:
        """The k likeliest trees, in order, as [k, ..., words, words]. Any beyond the last are 0."""
        scores = self.scores.transpose(0, 1)
        real, real_labels = top(scores[..., DUMMY + 1 :], k)
        any_, any_labels = top(scores, k)
        word = self._is_inner_word[..., None]
        best = best_trees(
            self._chart,
            torch.stack([any_.where(word, real), any_]),
            torch.stack([any_labels.where(word, real_labels + 1), any_labels]),
        )
        return self.square(best.permute(2, 1, 0))[:, self.rows]

    def _span_marginals(self) -> tuple[Tensor, Tensor]:
        """The probability that each span is a dummy, and that it is a constituent."""
        left, right = Marginals.apply(self._potentials, self._chart)  # type: ignore
        dummies = (right + left * self._is_inner_word) * (self._dummies.T - self._any).exp()
        real = (right + left * self._is_inner_word) * (self._real - self._any).exp()
        return dummies, real + left * ~self._is_inner_word

    def square(self, packed: Tensor) -> Tensor:
        square = packed.new_zeros(*packed.shape[:-1], self.words, self.words)
        square[..., self._first, self._last] = packed
        return square


def _binarised(real: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """Which spans are nodes once dummies are added, and whether the constituents make a tree."""
    positions = torch.arange(real.shape[-1], device=real.device)
    first, last, end = positions[:, None], positions, lengths[..., None, None] - 1
    # The right child that starts at a word ends with the least constituent that started earlier.
    started_earlier = F.pad(real.cumsum(-2, dtype=torch.int16)[..., :-1, :], (0, 0, 1, 0)) > 0
    ends = last.where(started_earlier & (last >= first), end).amin(-1, keepdim=True)
    nodes = (real | (last == ends) | (last == first)) & (first <= end)
    has_root = (real & (first == 0) & (last == end)).any((-2, -1))
    return nodes, has_root & ~(real & ((last > ends) | (last < first))).any((-2, -1))
