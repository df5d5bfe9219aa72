"""Latent Dirichlet allocation over pieces, by scikit-learn, saved among a system's weights."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from pyromt.data.context import Bag, Part
from pyromt.data.encoded import Indices
from pyromt.data.symbols import EOS
from pyromt.errors import UserError

_MOST_PARTS = 20_000
_STOP_SHARE = 0.5  # the commonest pieces, up to this share of the text, are stop words


class Topics(nn.Module):
    """Each side has its own. A source topic stands for the target topic that it meets most."""

    counts: Tensor
    """[2, topics, V]: each side's Dirichlet over pieces, which is 0 at a stop word."""
    projection: Tensor

    def __init__(self, topics: int, vocabulary: int) -> None:
        super().__init__()
        self.register_buffer("counts", torch.zeros(2, topics, vocabulary))
        self.register_buffer("projection", torch.zeros(topics, dtype=torch.long))
        self._found: WeakKeyDictionary[Part, int] = WeakKeyDictionary()
        self._models: dict[int, tuple[Any, np.ndarray]] = {}

    def fit(self, parts: Sequence[Part], both_sides: bool) -> None:
        parts = parts[:: -(-len(parts) // _MOST_PARTS)]
        bags = [[part.source_bag for part in parts], [part.target_bag for part in parts]]
        for side in range(1 + both_sides):
            matrix = self._matrix(bags[side])
            totals = np.asarray(matrix.sum(0)).ravel()
            commonest = np.argsort(-totals, kind="stable")
            totals[commonest[totals[commonest].cumsum() < _STOP_SHARE * totals.sum()]] = 0
            kept = np.flatnonzero(totals) if totals.any() else np.array([EOS])
            found = self._lda().fit(matrix[:, kept]).components_
            self.counts[side, :, kept] = torch.from_numpy(found).to(self.counts)
        if both_sides:
            met = np.zeros((len(self.projection),) * 2)
            np.add.at(met, (self._likeliest(0, bags[0]), self._likeliest(1, bags[1])), 1)
            self.projection.copy_(torch.from_numpy(met.argmax(1)))

    @property
    def fitted(self) -> bool:
        return bool(self._models) or bool(self.counts.any())

    def of(self, parts: Sequence[Part]) -> Indices:
        """Each part's likeliest topic, from its source alone."""
        if new := [part for part in dict.fromkeys(parts) if part not in self._found]:
            topics = self._likeliest(0, [part.source_bag for part in new])
            self._found.update(zip(new, topics.tolist(), strict=True))
        return np.array([self._found[part] for part in parts])

    def target_words(self, count: int) -> tuple[Indices, np.ndarray]:
        """The likeliest target pieces for each source topic, and which pieces are no stop words."""
        counts = self.counts[1, self.projection]
        weights, words = counts.topk(min(count, counts.shape[1]))
        return (words * (weights > 0)).cpu().numpy(), (counts[0] > 0).cpu().numpy()

    def _likeliest(self, side: int, bags: Sequence[Bag]) -> Indices:
        from scipy.special import digamma

        if side not in self._models:
            if not self.fitted:
                raise UserError("The topics are not fitted. Call system.study(corpus) first.")
            counts = self.counts[side].cpu().double().numpy()
            lda, kept = self._lda(), np.flatnonzero(counts[0])
            lda.components_, lda.doc_topic_prior_ = counts[:, kept], 1 / len(counts)
            logs = digamma(lda.components_) - digamma(counts.sum(1, keepdims=True))
            lda.exp_dirichlet_component_, lda.n_features_in_ = np.exp(logs), len(kept)
            self._models[side] = lda, kept
        lda, kept = self._models[side]
        return lda.transform(self._matrix(bags)[:, kept]).argmax(1)

    def _lda(self) -> Any:
        from sklearn.decomposition import LatentDirichletAllocation  # slow to import

        return LatentDirichletAllocation(
            len(self.projection), max_doc_update_iter=30, random_state=0
        )

    def _matrix(self, bags: Sequence[Bag]) -> Any:
        from scipy.sparse import csr_matrix

        words, counts = (np.concatenate(side) for side in zip(*bags, strict=True))
        edges = np.cumsum([0, *(len(each) for each, _ in bags)])
        shape = len(bags), self.counts.shape[2]
        return csr_matrix((counts * (words > EOS), words, edges), shape, dtype=float)
