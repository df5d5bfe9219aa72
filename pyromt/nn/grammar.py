"""The generative RNNG's networks: a stack network, and what reads and writes its words."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pyromt.data.actions import leaves
from pyromt.data.encoded import Indices
from pyromt.data.symbols import FIRST_OUTPUT
from pyromt.data.transitions import MOST_OPEN, Stacks
from pyromt.data.trees import MOST_WORDS
from pyromt.nn.layers import Dropout, Embedding
from pyromt.nn.recurrent import lstm_step
from pyromt.nn.sharing import cast
from pyromt.nn.softmax import at_least_float32, word_log_probs, word_logits
from pyromt.nn.stack import Change, Composing, StackNetwork, Terminals
from pyromt.nn.tape import indices


class Grammar(nn.Module):
    most_words, most_open = MOST_WORDS, MOST_OPEN

    def __init__(
        self, words: int, labels: int, width: int, layers: int, dropout: float, composing: Composing
    ) -> None:
        super().__init__()
        self.embedding = Embedding(words, width)
        self.terminals = nn.LSTM(width, width, batch_first=True)
        self.network = StackNetwork(labels, width, width, layers, composing)
        self.to_word = nn.Linear(width, width)
        self.dropout = Dropout(dropout)

    def log_probs(self, actions: Tensor) -> Tensor:
        """Of each row of actions, words included."""
        longest = max(1, int((actions >= FIRST_OUTPUT).sum(1).max()))
        sentences, which = leaves(actions, longest).unique(dim=0, return_inverse=True)
        items = self.embedding.words(sentences)
        buffers = F.pad(self.terminals(self.dropout(items))[0], (0, 0, 1, 0))
        scored = self.network.score(
            self._stacks(len(actions)),
            actions.cpu().numpy(),
            Terminals(items, buffers),
            which.cpu().numpy(),
            self.dropout,
        )
        words = word_log_probs(*self._output(scored.word_states), scored.words)
        return scored.log_probs.index_add(0, scored.word_rows, words)

    @torch.no_grad()
    def generate(self, count: int, pick: Change) -> np.ndarray:
        width = self.terminals.hidden_size
        state = self.embedding.table.new_zeros(count, 2 * width)

        def next_words(rows: Indices, _: Indices, states: Tensor) -> tuple[Tensor, Terminals]:
            ids = pick(at_least_float32(word_logits(*self._output(states))))
            items, index = self.embedding.words(ids), indices(rows, state)
            state[index] = new = lstm_step(self.terminals, items, state[index])
            return ids, Terminals(items, new[:, :width])

        return self.network.derive(self._stacks(count), state[:, :width].clone(), next_words, pick)

    def _stacks(self, count: int) -> Stacks:
        return Stacks(np.full(count, self.most_words), False, self.most_open)

    def _output(self, states: Tensor) -> tuple[Tensor, Tensor]:
        dtype = self.embedding.dtype
        return self.to_word(states).to(dtype), cast(self.embedding.table, dtype)
