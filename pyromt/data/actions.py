"""A tree as its top-down actions (Dyer et al. 2016), which is its value at a sample site.

OPEN(X) is -1 - X, a word is its id, and REDUCE closes the latest open bracket. PAD follows.
"""

from collections.abc import Iterable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from pyromt.data.symbols import FIRST_OUTPUT, PAD

REDUCE = 1

Span = tuple[int, int, int]
"""A label's id, its first word, and one past its last."""


def actions_of(spans: Iterable[Span], words: Sequence[int]) -> list[int]:
    """Among spans with the same start, parents must come first."""
    opens, reduces = [[] for _ in words], [0] * len(words)
    for label, start, end in spans:
        opens[start].append(-1 - label)
        reduces[end - 1] += 1
    actions = []
    for before, word, after in zip(opens, words, reduces, strict=True):
        actions += [*before, word, *[REDUCE] * after]
    return actions


def spans_of(actions: Iterable[int]) -> list[Span]:
    """Parents come before their children. There are none if the actions make no tree."""
    spans, unclosed, words = [], [], 0
    for action in actions:
        if action == PAD:
            break
        if not unclosed and (spans or action > 0):
            return []
        if action < 0:
            unclosed.append(len(spans))
            spans.append((-1 - action, words, words))
        elif action == REDUCE:
            label, start, _ = spans[place := unclosed.pop()]
            spans[place] = (label, start, words)
        else:
            words += 1
    return [] if unclosed or any(start == end for _, start, end in spans) else spans


def trimmed(actions: Tensor) -> Tensor:
    """Rows of actions, without the padding that all of them have."""
    return actions[:, : max(1, int((actions.any(0).flip(0).cumsum(0) > 0).sum()))]


def leaves(actions: Tensor, width: int) -> Tensor:
    """The first `width` words of each derivation, padded."""
    is_word = actions >= FIRST_OUTPUT
    places = (is_word.cumsum(-1) * is_word).clamp(max=width + 1)
    words = actions.new_zeros(*actions.shape[:-1], width + 2).scatter_(-1, places, actions)
    return words[..., 1:-1]


def have_leaves(actions: Tensor, words: Tensor) -> Tensor:
    """Whether each derivation yields exactly those words."""
    return torch.eq(leaves(actions, words.shape[-1] + 1), F.pad(words, (0, 1))).all(-1)
