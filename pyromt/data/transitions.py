"""The transition system of an RNNG, for a batch of stacks. It holds no vectors.

Each action pushes one cell. Cells are numbered as they are made, after a first one for each row.
"""

from typing import Any, NamedTuple

import numpy as np

from pyromt.data.actions import REDUCE
from pyromt.data.encoded import Encoded, Indices
from pyromt.data.symbols import FIRST_OUTPUT, PAD

MOST_OPEN = 100
# What a model chooses among. The choice OPEN + X opens label X.
CLOSE, WORD, OPEN = range(3)


def most_brackets(words: Any) -> Any:
    """Far more than any real tree has. It bounds a derivation's length."""
    return MOST_OPEN + 3 * words


def most_actions(words: int) -> int:
    return words + 2 * most_brackets(words)


def choices_of(actions: np.ndarray) -> np.ndarray:
    return np.where(actions < 0, OPEN - 1 - actions, np.where(actions == REDUCE, CLOSE, WORD))


class Steps(NamedTuple):
    """Actions that were taken, with an element for each."""

    rows: Indices
    choices: Indices
    cells: Indices
    before: Indices
    """The cell that was on top."""
    below: Indices
    """The cell that the new one lies on."""
    depth: Indices
    read: Indices
    """The words so far, this action's included."""
    popped: Indices
    """How many cells it took off: an open bracket and its children, or none."""
    members: Indices
    """Those cells, for all the actions end to end."""

    @property
    def constituents(self) -> Encoded:
        members: Any = self.members
        return Encoded(members, self.popped.cumsum() - self.popped, self.popped)


class Stacks:
    def __init__(self, words: Indices, must_finish: bool, most_open: int = MOST_OPEN) -> None:
        """Each row may take so many `words`. A parser `must_finish` them, and a generator not."""
        self.words, self.must_finish, self.most_open = words, must_finish, most_open
        self.size = count = len(words)
        self.stack = np.zeros((count, int(words.max()) + most_open + 1), np.int64)
        self.stack[:, 0] = np.arange(count)
        self.depth, self.open, self.read, self.brackets = np.zeros((4, count), np.int64)
        self.opened_at = np.zeros((count, most_open + 1), np.int64)

    def top(self, rows: Indices) -> Indices:
        return self.stack[rows, self.depth[rows]]

    def finished(self, rows: Indices) -> np.ndarray:
        return (self.open[rows] == 0) & (self.depth[rows] > 0)

    def legal(self, rows: Indices) -> np.ndarray:
        """[rows, 3]: whether CLOSE, WORD and OPEN are allowed."""
        open_, unread = self.open[rows], self.read[rows] < self.words[rows]
        is_empty = self.opened_at[rows, open_] == self.depth[rows]
        ends_early = (open_ == 1) & unread & self.must_finish
        has_room = (open_ < self.most_open) & (
            self.brackets[rows] < most_brackets(self.words[rows])
        )
        legal = [~is_empty & ~ends_early, unread & (open_ > 0), unread & has_room]
        return np.stack(legal, 1) & ~self.finished(rows)[:, None]

    def advance(self, rows: Indices, choices: Indices) -> Steps:
        closes, opens, before = choices == CLOSE, choices >= OPEN, self.top(rows)
        depth = np.where(closes, self.opened_at[rows, self.open[rows]], self.depth[rows] + 1)
        popped = self.depth[rows] + 1 - depth
        slots = np.arange(popped.sum()) + np.repeat(depth - (popped.cumsum() - popped), popped)
        members = self.stack[rows.repeat(popped), slots]
        self.stack[rows, depth] = cells = self.size + np.arange(len(rows))
        self.size += len(rows)
        self.depth[rows] = depth
        self.open[rows] += opens.astype(int) - closes
        self.brackets[rows] += opens
        self.opened_at[rows[opens], self.open[rows[opens]]] = depth[opens]
        self.read[rows] += choices == WORD
        below = self.stack[rows, depth - 1]
        return Steps(rows, choices, cells, before, below, depth, self.read[rows], popped, members)


class Replay(NamedTuple):
    """Whole derivations, with an element for each action."""

    steps: Steps
    times: Indices
    legal: np.ndarray
    heights: Indices
    """Of each new constituent, in brackets."""
    complete: np.ndarray
    """For each row, whether its actions were a legal tree."""


def replay(stacks: Stacks, actions: np.ndarray) -> Replay:
    choices, rows = choices_of(actions), np.arange(len(actions))
    known = (actions <= REDUCE) | (actions >= FIRST_OUTPUT)
    heights, taken, legals = np.zeros(len(rows) + actions.size, np.int64), [], []
    for time in range(actions.shape[1]):
        legal, choice = stacks.legal(rows), choices[rows, time]
        going = legal[np.arange(len(rows)), choice.clip(max=OPEN)]
        going &= (actions[rows, time] != PAD) & known[rows, time]
        taken.append(step := stacks.advance(rows := rows[going], choice[going]))
        legals.append(legal[going])
        np.maximum.at(heights, step.cells.repeat(step.popped), heights[step.members] + 1)
    steps = Steps(*map(np.concatenate, zip(*taken, strict=True)))
    times = np.arange(len(taken)).repeat([len(step.rows) for step in taken])
    all_taken = np.bincount(steps.rows, minlength=len(actions)) == (actions != PAD).sum(1)
    complete = all_taken & stacks.finished(np.arange(len(actions)))
    return Replay(steps, times, np.concatenate(legals), heights[steps.cells], complete)
