"""The network of an RNNG, over a batch of stacks (Dyer et al. 2016; Noji and Oseki 2021).

Its state joins three summaries: a stack LSTM, the history of actions, and a buffer of words that
the caller supplies.
"""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pyromt.data.actions import REDUCE
from pyromt.data.encoded import Indices
from pyromt.data.transitions import CLOSE, OPEN, WORD, Stacks, Steps, choices_of, replay
from pyromt.errors import Diverged
from pyromt.nn.composition import Composition, GatedAttention
from pyromt.nn.recurrent import lstm_step
from pyromt.nn.tape import Tape, indices

Composing = Literal["basic", "attention"]
Change = Callable[[Tensor], Tensor]


class Terminals(NamedTuple):
    items: Tensor
    """[sentences, words, width]: what each word pushes."""
    buffers: Tensor
    """[sentences, words + 1, ...]: the summary after so many words."""


class Scored(NamedTuple):
    log_probs: Tensor
    """[rows]: of the choices. It is -inf where they are not legal."""
    word_states: Tensor
    """The state before each word."""
    word_rows: Tensor
    words: Tensor


NextWords = Callable[[Indices, Indices, Tensor], tuple[Tensor, Terminals]]
"""From rows, the words that each has had, and their states: the next word's id and vectors."""


class StackNetwork(nn.Module):
    def __init__(
        self, labels: int, width: int, buffer: int, layers: int, composition: Composing
    ) -> None:
        super().__init__()
        self.width, history = width, max(8, width // 4)
        self.context_width = history + buffer
        self.labels = nn.Parameter(torch.randn(labels, width) / 2)
        self.stack = nn.LSTM(width, width, layers)
        self.choices = nn.Embedding(OPEN + labels, history)
        self.history = nn.LSTM(history, history, batch_first=True)
        state = width + self.context_width
        self.compose = (
            Composition(width) if composition == "basic" else GatedAttention(width, state)
        )
        self.hidden = nn.Linear(state, width)
        self.choose = nn.Linear(width, OPEN + labels)
        # All the labels together start less likely than CLOSE, or early samples would never end.
        self.choose.bias.detach()[OPEN:] -= math.log(2 * labels)

    def score(
        self,
        stacks: Stacks,
        actions: np.ndarray,
        terminals: Terminals,
        sentences: Indices,
        dropout: Change,
        sharpness: float = 1.0,
    ) -> Scored:
        """Row r of `actions` is a derivation of sentence `sentences[r]`."""
        steps, times, legal, heights, complete = replay(stacks, actions)
        cells, is_word = _Cells(self, stacks.size, dropout), steps.choices == WORD
        words = _take(terminals.items, sentences[steps.rows[is_word]], steps.read[is_word] - 1)
        cells.set_items(steps, words)

        first, zeros = np.arange(len(actions)), np.zeros(len(actions), np.int64)
        history = self.history(self.choices(indices(choices_of(actions), self.labels)))[0]
        rows, time, read = np.hstack([[first, zeros, zeros], [steps.rows, times + 1, steps.read]])
        summaries = [
            _take(F.pad(history, (0, 0, 1, 0)), rows, time),
            _take(terminals.buffers, sentences[rows], read),
        ]
        cells.contexts.write(np.arange(stacks.size), torch.cat(summaries, 1))

        # Known actions need not wait their turn. Unless composition reads the state, all the
        # constituents of one height go together, and then all the cells of one depth.
        closes = np.flatnonzero(steps.choices == CLOSE)
        if self.compose.reads_state:
            composing, pushing = 2 * times, 2 * times + 1
        else:
            composing, pushing = heights, heights.max(initial=0) + steps.depth
        waves = [(key, cells.compose, closes[each]) for key, each in _groups(composing[closes])]
        waves += [(key, cells.push, each) for key, each in _groups(pushing)]
        for _, act, each in sorted(waves, key=lambda wave: wave[0]):
            act(steps, each)

        states = cells.hidden(steps.before)
        picked = self._log_probs(states, legal, sharpness).gather(
            1, cells.index(steps.choices)[:, None]
        )
        totals = picked.new_zeros(len(actions)).index_add(0, cells.index(steps.rows), picked[:, 0])
        return Scored(
            totals.where(cells.index(complete), -torch.inf),
            states.index_select(0, cells.index(np.flatnonzero(is_word))),
            cells.index(steps.rows[is_word]),
            cells.index(actions[steps.rows[is_word], times[is_word]]),
        )

    @torch.no_grad()
    def derive(
        self,
        stacks: Stacks,
        buffers: Tensor,
        next_words: NextWords,
        pick: Change,
        sharpness: float = 1.0,
    ) -> np.ndarray:
        """Actions [rows, time], which `pick` takes from log-probabilities. `buffers` start it."""
        rows, cells, taken = np.arange(len(buffers)), _Cells(self, len(buffers)), []
        history = buffers.new_zeros(len(rows), 2 * self.history.hidden_size)
        while len(rows):
            summary = history[:, : self.history.hidden_size]
            cells.contexts.write(stacks.top(rows), torch.cat([summary, buffers], 1))
            states = cells.hidden(stacks.top(rows))
            log_probs = self._log_probs(states, stacks.legal(rows), sharpness)
            if log_probs.isnan().any():
                raise Diverged
            steps = stacks.advance(rows, (choices := pick(log_probs)).cpu().numpy())
            words = np.flatnonzero(steps.choices == WORD)
            ids, new = next_words(rows[words], steps.read[words] - 1, states[cells.index(words)])
            cells.set_items(steps, new.items)
            cells.compose(steps, np.flatnonzero(steps.choices == CLOSE))
            cells.push(steps, np.arange(len(rows)))

            taken.append(actions := np.zeros(len(stacks.words), np.int64))
            actions[rows] = np.where(steps.choices == CLOSE, REDUCE, OPEN - 1 - steps.choices)
            actions[rows[words]] = ids.cpu().numpy()
            going = np.flatnonzero(~stacks.finished(rows))
            history = lstm_step(self.history, self.choices(choices), history)[cells.index(going)]
            buffers = buffers.index_copy(0, cells.index(words), new.buffers)[cells.index(going)]
            rows = rows[going]
        return np.stack(taken, 1)

    def _log_probs(self, states: Tensor, legal: np.ndarray, sharpness: float) -> Tensor:
        allowed = legal[:, np.arange(self.choose.out_features).clip(max=OPEN)]
        logits = self.choose(states) * sharpness
        return logits.where(indices(allowed, logits), -torch.inf).log_softmax(1)


class _Cells:
    """The vectors of every cell: what it holds, the stack up to it, and the other summaries."""

    def __init__(self, network: StackNetwork, size: int, dropout: Change = lambda x: x) -> None:
        self.network, self.dropout, like = network, dropout, network.labels.detach()
        self.items = Tape(like, size, network.width)
        self.states = Tape(like, size, 2 * network.stack.num_layers * network.width)
        self.contexts = Tape(like, size, network.context_width)

    def index(self, array: np.ndarray) -> Tensor:
        return indices(array, self.network.labels)

    def set_items(self, steps: Steps, words: Tensor) -> None:
        opens = steps.choices >= OPEN
        labels = F.embedding(self.index(steps.choices[opens] - OPEN), self.network.labels)
        self.items.write(steps.cells[opens], self.dropout(labels))
        self.items.write(steps.cells[steps.choices == WORD], self.dropout(words))

    def compose(self, steps: Steps, which: Indices) -> None:
        if len(which):
            which = which[np.argsort(-steps.popped[which], kind="stable")]
            members = steps.constituents.select(which)
            new = self.network.compose(
                self.items, members, lambda: self._state(steps.before[which])
            )
            self.items.write(steps.cells[which], self.dropout(new))

    def push(self, steps: Steps, which: Indices) -> None:
        items, below = self.items.read(steps.cells[which]), self.states.read(steps.below[which])
        self.states.write(steps.cells[which], lstm_step(self.network.stack, items, below))

    def hidden(self, cells: Indices) -> Tensor:
        return self.dropout(self.network.hidden(self.dropout(self._state(cells))).relu())

    def _state(self, cells: Indices) -> Tensor:
        stack = self.states.read(cells)[:, : self.network.width]
        return torch.cat([stack, self.contexts.read(cells)], 1)


def _take(grid: Tensor, rows: Indices, columns: Indices) -> Tensor:
    return grid.flatten(0, 1).index_select(0, indices(rows * grid.shape[1] + columns, grid))


def _groups(keys: Indices) -> list[tuple[int, Indices]]:
    """Each key, and where it occurs."""
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return [*zip(distinct.tolist(), np.split(order, starts[1:]), strict=False)]
