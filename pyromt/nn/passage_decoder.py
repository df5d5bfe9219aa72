"""A decoder for sentences in their passages. A search starts from a teacher-forced run of those."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pyromt.data.context import Context
from pyromt.data.symbols import PAD
from pyromt.nn.decoder import TransformerCache, TransformerDecoder, default_limit
from pyromt.nn.layout import Layout, move
from pyromt.nn.passages import Pass, PassageNetwork
from pyromt.nn.sharing import once
from pyromt.nn.sight import Memory, sent
from pyromt.nn.transformer import Encoding


@dataclass(frozen=True, eq=False)
class PassageDecoder:
    network: PassageNetwork
    source: Tensor
    context: Context

    @property
    def limits(self) -> Tensor:
        return default_limit((self.source != PAD).sum(1))

    def states(self, ids: Tensor) -> Tensor:
        """Each of `ids` is history for the later ones in its passage."""
        return once(self._states, ids)

    def start(self, sources: Tensor) -> PassageCache:
        return PassageCache(self.network, *self.run(None), sources)

    def run(self, ids: Tensor | None) -> tuple[Pass, np.ndarray]:
        context, prefixes = self.network.arrange(self.context.filled(self.source, ids))
        return self.network.write(context, self.network.read(context)), prefixes

    def _states(self, ids: Tensor) -> Tensor:
        run, prefixes = self.run(ids)
        return _own_rows(run, prefixes, Layout.of(ids))


class PassageCache(TransformerCache):
    """Its past begins with whatever self-attention sees before the sentence."""

    def __init__(
        self, network: PassageNetwork, run: Pass, prefixes: np.ndarray, sources: Tensor
    ) -> None:
        assert run.source is not None
        own, device = run.context.own, run.text.device
        self.aside, self.recall = network.decoder_aside, network.recall
        self.beside = {
            key: sight.memory(pool, own, prefixes if key[0] == "own" else None)
            for key, (sight, pool) in run.seen.items()
        }
        past = [self.beside.pop(("own", layer)) for layer in range(network.shape.layers)]
        layout = Layout.of(move(run.context.source.padded(own), device))
        encoding = Encoding(_own_rows(run.source, 0, layout), layout)
        super().__init__(TransformerDecoder(network, encoding), sources)
        self.past = [(keys[sources], values[sources]) for keys, values, _ in past]
        self.ancestry = past[0].bias[sources, 0]
        self.slots = slice(0, self.ancestry.shape[2])

    def step(self, words: Tensor, parents: Tensor) -> Tensor:
        states = super().step(words, parents)
        if self.recall is None:
            return states
        return self.recall.join(states, self.attended, self.beside["recall", 0])

    def keep(self, groups: Tensor) -> None:
        super().keep(groups)
        self.beside = {key: Memory(*(p[groups] for p in each)) for key, each in self.beside.items()}

    def _aside(self, layer: int, x: Tensor) -> Tensor:
        return x if self.aside is None else self.aside.join(layer, x, self.beside["aside", layer])

    def _attend_across(self, layer: int, projected: Tensor) -> Tensor:
        self.attended = super()._attend_across(layer, projected)
        return self.attended


def _own_rows(run: Pass, prefixes: np.ndarray | int, layout: Layout) -> Tensor:
    """The states of the batch's own sentences, packed by their own layout."""
    starts = sent(run.text.spans.starts[run.context.own, 0] + prefixes, run.text.device)
    return torch.index_select(run.states, 0, starts[layout.sentences] + layout.positions)
