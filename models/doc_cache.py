"""A cache of recent translations, which the decoder reads before it predicts each word.

    slot i = (word, key: what it attended to in the source, value: its decoder state)
    m_t    = sum_i softmax_i(c_t . key_i) value_i
    y_t    ~ softmax(E (g s_t + (1 - g) m_t)),    g = sigmoid(U s_t + V c_t + W m_t)

Tu et al. (2018). A sentence is written once it is finished. A word that is there already averages
its old and new vectors, and the word written longest ago makes room. Their two steps are a run of
`transformer`, then `--start RUN --freeze`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyromt.data.context import Context
from pyromt.data.encoded import Indices, ranges
from pyromt.data.symbols import EOS
from pyromt.data.vocabulary import Vocabulary
from pyromt.nn.gate import Gate
from pyromt.nn.passages import Pass, PassageNetwork, Recall
from pyromt.nn.sight import Sight, Spans, sent
from pyromt.nn.transformer import Attention
from pyromt.settings import Count
from pyromt.systems.documents import DocumentSettings, DocumentTranslator


@dataclass(kw_only=True)
class CacheSettings(DocumentSettings):
    slots: Count = 25
    """Distinct pieces that the cache holds."""


class Cache(Recall):
    def __init__(self, width: int, slots: int) -> None:
        super().__init__()
        self.slots, self.gate = slots, Gate(width, signals=3)

    def open(self, run: Pass, attended: Tensor) -> tuple[Sight, Tensor]:
        sizes, slots, rows, weights = _contents(run.context, self.slots)
        written = torch.cat([attended, run.states], 1).detach()
        slots, rows, weights = (sent(part, written.device) for part in (slots, rows, weights))
        pool = written.new_zeros(int(sizes.sum()), written.shape[1])
        pool.index_add_(0, slots, written[rows] * weights[:, None].to(written.dtype))
        return run.sight(Spans((sizes.cumsum() - sizes)[:, None], sizes[:, None]), 1), pool

    def join(self, states: Tensor, attended: Tensor, attention: Attention) -> Tensor:
        found = attention(attended)
        is_empty = ~found.any(-1, keepdim=True)
        return states.where(is_empty, self.gate(states, found, states, attended, found))


class DocCache(DocumentTranslator):
    Settings = CacheSettings
    settings: CacheSettings

    def __init__(self, vocabulary: Vocabulary, **options: Any) -> None:
        super().__init__(vocabulary, **options)
        self.network = self.settings.build(PassageNetwork, len(vocabulary))
        self.network.recall = Cache(self.settings.shape.width, self.settings.slots)


def _contents(context: Context, room: int) -> tuple[Indices, Indices, Indices, np.ndarray]:
    """How many slots each sentence sees, and for all those slots: (slot, packed row, weight)."""
    cache: dict[int, list[int]] = {}
    sizes, seen, row = [], [], 0
    for sentence, place in enumerate(context.places.tolist()):
        cache = cache if place else {}
        sizes.append(len(cache))
        seen += cache.values()
        for word in context.target[sentence].tolist():
            if word != EOS:
                cache[word] = [*cache.pop(word, ()), row]
                if len(cache) > room:
                    del cache[next(iter(cache))]
            row += 1
    counts = np.array([*map(len, seen)], np.int64)
    # Each later writing halves a vector's weight, and all but the first come in at a half.
    halvings = np.repeat(counts, counts) - ranges(0 * counts, counts).clip(min=1)
    rows = np.array([row for rows in seen for row in rows], np.int64)
    return np.array(sizes), np.repeat(np.arange(len(seen)), counts), rows, 0.5**halvings
