"""Distributions over trees with their words, whose values are actions [..., time]."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pyromt.data.actions import actions_of, have_leaves, leaves, spans_of, trimmed
from pyromt.data.encoded import Encoded, Indices
from pyromt.data.symbols import PAD
from pyromt.data.transitions import Stacks, most_actions
from pyromt.data.tree_vocabulary import chains_of
from pyromt.data.trees import MOST_WORDS
from pyromt.distributions.chart import draw_rows
from pyromt.distributions.rowwise import Rowwise
from pyromt.distributions.sparse import Atoms, Sparse, SparseKind, SparseMAP, TopKSparsemax
from pyromt.distributions.structures import Trees
from pyromt.distributions.trees import TreeCRF
from pyromt.errors import Diverged
from pyromt.nn.grammar import Grammar
from pyromt.nn.sharing import once
from pyromt.nn.stack import Change, StackNetwork, Terminals
from pyromt.nn.tape import indices


class Derivations(Rowwise):
    """All samples are padded to one length, as Pyro's checks need. Values may have any padding."""

    def __init__(self, shape: torch.Size, device: torch.device) -> None:
        super().__init__(shape, (most_actions(MOST_WORDS),), device)

    def log_prob(self, value: Tensor) -> Tensor:
        return once(self._log_prob, value)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        rows = self._rows_of(sample_shape)
        return self._padded(self._derive(rows.flatten(), _draw), rows.shape)

    @property
    def mode(self) -> Tensor:
        """Greedy, unless a subclass can do better."""
        distinct, which = self.rows.unique(return_inverse=True)
        return self._padded(self._derive(distinct, _greatest), distinct.shape)[which]

    def _log_prob(self, value: Tensor) -> Tensor:
        shape = torch.broadcast_shapes(value.shape[:-1], self.batch_shape)
        actions = trimmed(value.expand(*shape, -1).reshape(shape.numel(), -1))
        return self._score(actions, self.rows.expand(shape).flatten()).view(shape)

    def _padded(self, actions: np.ndarray, shape: torch.Size) -> Tensor:
        padding = max(0, self.event_shape[0] - actions.shape[1])
        return F.pad(indices(actions, self.rows), (0, padding)).view(*shape, -1)

    def _score(self, actions: Tensor, rows: Tensor) -> Tensor:
        raise NotImplementedError

    def _derive(self, rows: Tensor, pick: Change) -> np.ndarray:
        raise NotImplementedError


class Generated(Derivations):
    """p(t) under a generative RNNG. The tree has its words, so this is the joint p(x, t)."""

    def __init__(self, grammar: Grammar, used: Tensor | None = None) -> None:
        self.grammar, self.used = grammar, used
        super().__init__(torch.Size(), grammar.embedding.table.device)

    def only(self, used: Tensor) -> Generated:
        """The same, but it scores only these elements, and gives the others 0."""
        return Generated(self.grammar, used).expand(self.batch_shape)

    def _score(self, actions: Tensor, rows: Tensor) -> Tensor:
        if self.used is None:
            return self.grammar.log_probs(actions)
        found = self.grammar.log_probs(actions[used := self.used.flatten()])
        return found.new_zeros(len(used)).masked_scatter(used, found)

    def _derive(self, rows: Tensor, pick: Change) -> np.ndarray:
        return self.grammar.generate(len(rows), pick)


class Yield(Rowwise):
    """The words of a tree, with probability 1."""

    def __init__(self, actions: Tensor) -> None:
        self.actions = actions.reshape(-1, actions.shape[-1])
        super().__init__(actions.shape[:-1], (MOST_WORDS,), actions.device)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        return leaves(self.actions, MOST_WORDS)[self._rows_of(sample_shape)]

    def log_prob(self, value: Tensor) -> Tensor:
        return have_leaves(self.actions[self.rows], value).float().log()


@dataclass(eq=False, repr=False)
class Transitions(Derivations):
    """q(t | x) under a discriminative RNNG, for `words` [..., T]."""

    network: StackNetwork
    terminals: Terminals
    words: Tensor
    dropout: Change
    sharpness: float
    """Multiplies the logits, in samples and scores alike."""
    most_open: int

    def __post_init__(self) -> None:
        super().__init__(self.words.shape[:-1], self.words.device)
        self.words = self.words.reshape(-1, self.words.shape[-1])

    def _score(self, actions: Tensor, rows: Tensor) -> Tensor:
        scored = self.network.score(
            self._stacks(rows),
            actions.cpu().numpy(),
            self.terminals,
            rows.cpu().numpy(),
            self.dropout,
            self.sharpness,
        )
        return scored.log_probs.where(have_leaves(actions, self.words[rows]), -torch.inf)

    def _derive(self, rows: Tensor, pick: Change) -> np.ndarray:
        items, buffers = self.terminals

        def next_words(going: Indices, read: Indices, _: Tensor) -> tuple[Tensor, Terminals]:
            row, at = rows[indices(going, rows)], indices(read, rows)
            return self.words[row, at], Terminals(items[row, at], buffers[row, at + 1])

        stacks = self._stacks(rows)
        return self.network.derive(stacks, buffers[rows, 0], next_words, pick, self.sharpness)

    def _stacks(self, rows: Tensor) -> Stacks:
        return Stacks((self.words != PAD).sum(1)[rows].cpu().numpy(), True, self.most_open)


class ChartDerivations(Derivations):
    """q(t | x) under a `TreeCRF` whose label 1 + c is the unary chain `chains[c]`."""

    def __init__(self, crf: TreeCRF, words: Tensor, chains: Sequence[Sequence[int]]) -> None:
        """The CRF has one batch dimension, and `words` [..., T] may spread it over several."""
        super().__init__(words.shape[:-1], words.device)
        self.crf, self.words, self.chains = crf, words.reshape(-1, words.shape[-1]), chains

    def entropy(self) -> Tensor:
        return self.crf.entropy()[self.rows]

    def sparse(self, kind: SparseKind, k: int) -> Sparse:
        """At most k trees a sentence, under the same scores."""

        def find() -> Atoms:
            family = TopKSparsemax if kind == "topk" else SparseMAP
            charts, weights = family(Trees(self.crf), k).atoms()
            rows = self._rows_of(weights.shape[:1])
            actions = self._actions(charts[:, self.rows].flatten(0, -3), rows.flatten())
            return self._padded(actions, rows.shape), weights[:, self.rows]

        return Sparse(find, self.batch_shape, self.event_shape)

    def _score(self, actions: Tensor, rows: Tensor) -> Tensor:
        labels = {tuple(chain): label for label, chain in enumerate(self.chains, 1)}
        charts = np.zeros((len(rows), *self.crf.event_shape), np.int64)
        possible = have_leaves(actions, self.words[rows])
        for chart, row, has_words in zip(charts, actions.tolist(), possible.tolist(), strict=True):
            chains = [*chains_of(spans_of(row))]
            if has_words and all(chain in labels for chain, _, _ in chains):
                for chain, start, end in chains:
                    chart[start, end - 1] = labels[chain]
        return self.crf.about(rows).log_prob(indices(charts, rows))

    def _derive(self, rows: Tensor, pick: Change) -> np.ndarray:
        if self.crf.diverged:
            raise Diverged
        crf = self.crf.about(rows)
        return self._actions(crf.sample() if pick is _draw else crf.mode, rows)

    def _actions(self, trees: Tensor, rows: Tensor) -> np.ndarray:
        charts = trees.cpu().numpy()
        spans, length = [[] for _ in charts], charts.shape[-1]
        # Each start's longest span comes first.
        found = (charts := charts[..., ::-1]).nonzero()
        for row, start, short, label in np.stack([*found, charts[found]], 1).tolist():
            spans[row] += [(each, start, length - short) for each in self.chains[label - 1]]
        words = ([*filter(None, row)] for row in self.words[rows].tolist())
        return (
            Encoded.of(map(actions_of, spans, words, strict=True))
            .padded(np.arange(len(rows)))
            .numpy()
        )


def _draw(logits: Tensor) -> Tensor:
    return draw_rows(logits.softmax(1).T)


def _greatest(logits: Tensor) -> Tensor:
    return logits.argmax(1)
