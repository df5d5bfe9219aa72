"""The Transformer's layers, run over passages. A document system overrides what it changes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pyromt.data.context import Context
from pyromt.data.encoded import Indices
from pyromt.nn.layers import previous_words
from pyromt.nn.sight import Sight, Spans, Text
from pyromt.nn.transformer import Attention, Network

Pools = Callable[[int, Tensor], Tensor]
"""From a layer's number and its states to the keys and values that they may attend to."""


@dataclass
class Pass:
    """One side of a context, as it goes through the layers."""

    context: Context
    text: Text
    source: Pass | None = None
    inputs: Tensor = None  # type: ignore
    states: Tensor = None  # type: ignore
    seen: dict[tuple[str, int], tuple[Sight, Tensor]] = field(default_factory=dict)
    """What each attention of each layer looked at, which is what decoding starts from."""
    notes: dict[str, Tensor] = field(default_factory=dict)
    """Anything else that a network wants to keep."""

    def sight(self, seen: Spans, heads: int, causal: bool = False) -> Sight:
        return Sight(self.text.spans, seen, heads, self.text.device, causal)


class Aside(nn.Module):
    """A further sublayer in each layer, which attends to something beyond the sentence."""

    def open(self, run: Pass) -> tuple[Sight, Pools]:
        raise NotImplementedError

    def join(self, layer: int, x: Tensor, attention: Attention) -> Tensor:
        raise NotImplementedError


class Recall(nn.Module):
    """Changes the decoder's last states, given what each last attended to in the source."""

    def open(self, run: Pass, attended: Tensor) -> tuple[Sight, Tensor]:
        raise NotImplementedError

    def join(self, states: Tensor, attended: Tensor, attention: Attention) -> Tensor:
        raise NotImplementedError


class PassageNetwork(Network):
    """As it stands it reads no context, and gives what `Network` gives."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.encoder_aside: Aside | None = None
        self.decoder_aside: Aside | None = None
        self.recall: Recall | None = None

    def arrange(self, context: Context) -> tuple[Context, Indices]:
        """The ids to run on, and how many pieces of each own target are only there to be read."""
        return context, np.zeros_like(context.own)

    def embed(self, ids: Tensor, text: Text) -> Tensor:
        """`ids` are the text's own, or what a decoder reads in their places."""
        return self._embed(ids, text.layout, None)

    def source_inputs(self, run: Pass) -> Tensor:
        return self.embed(run.text.ids, run.text)

    def source_outputs(self, run: Pass, x: Tensor) -> Tensor:
        return self.encoder_norm(x)

    def history(self, run: Pass) -> tuple[Spans, Pools]:
        """What the decoder's self-attention sees, given a layer's own keys and values."""
        return run.text.spans, lambda layer, pool: pool

    def read(self, context: Context) -> Pass:
        run = Pass(context, Text(context.source, self.embedding.table.device))
        x = run.inputs = self.source_inputs(run)
        sight, aside = run.sight(run.text.spans, self.shape.heads), _opened(self.encoder_aside, run)
        for index, layer in enumerate(self.encoder):
            x = layer(x, partial(attend_within, sight), partial(aside, index))
        run.states = self.source_outputs(run, x)
        return run

    def write(self, context: Context, source: Pass) -> Pass:
        """The states from which each target piece is predicted, given all that is before it."""
        run = Pass(context, Text(context.target, source.text.device), source)
        heads = self.shape.heads
        previous = previous_words(run.text.ids, self.word_dropout * self.training)
        x = run.inputs = self.embed(previous, run.text)
        (spans, pools), aside = self.history(run), _opened(self.decoder_aside, run)
        within, across = run.sight(spans, heads, causal=True), run.sight(source.text.spans, heads)
        attended: list[Tensor] = []

        def own(index: int, projected: Tensor) -> Tensor:
            queries, pool = projected.split([self.shape.width, 2 * self.shape.width], 1)
            run.seen["own", index] = within, (pool := pools(index, pool))
            return within(queries, pool)

        def cross(memory: Tensor, queries: Tensor) -> Tensor:
            attended[:] = [across(queries, memory)]
            return attended[0]

        for index, layer in enumerate(self.decoder):
            memory = layer.get_submodule("memory")(source.states)
            x = layer(x, partial(own, index), partial(cross, memory), partial(aside, index))
        run.states = self.decoder_norm(x)
        if recall := self.recall:
            sight, pool = run.seen["recall", 0] = recall.open(run, attended[0])
            run.states = recall.join(run.states, attended[0], partial(sight, pool=pool))
        return run


def _opened(aside: Aside | None, run: Pass) -> Callable[[int, Tensor], Tensor]:
    if aside is None:
        return lambda layer, x: x
    sight, pools = aside.open(run)

    def join(layer: int, x: Tensor) -> Tensor:
        run.seen["aside", layer] = sight, (pool := pools(layer, x))
        return aside.join(layer, x, partial(sight, pool=pool))

    return join


def attend_within(sight: Sight, projected: Tensor) -> Tensor:
    width = projected.shape[1] // 3
    return sight(*torch.split(projected, [width, 2 * width], 1))
