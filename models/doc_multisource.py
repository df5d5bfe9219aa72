"""Multi-source: a second encoder reads earlier source sentences, for every layer to attend to.

    c_s = encode(x_{s-2}), encode(x_{s-1})
    y_s ~ p(y_s | x_s, c_s)          in each layer, h <- g h + (1 - g) attend(h, c_s)

Zhang et al. (2018). Their two steps are a run of `transformer`, then `--start RUN --freeze`. The
second encoder reads each sentence once and alone, and keys say how far back it is.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pyromt.data.vocabulary import Vocabulary
from pyromt.errors import UserError
from pyromt.nn.gate import Gate
from pyromt.nn.layers import Dropout, LayerNorm, Linear
from pyromt.nn.passages import Aside, Pass, PassageNetwork, Pools, attend_within
from pyromt.nn.sight import Sight, Spans
from pyromt.nn.transformer import Attention, EncoderLayer, Shape
from pyromt.settings import Count
from pyromt.systems.documents import DocumentSettings, DocumentTranslator


@dataclass(kw_only=True)
class MultiSourceSettings(DocumentSettings):
    sentences: Count = 2
    """Earlier source sentences to read."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sentences >= self.window:
            raise UserError(f"--sentences {self.sentences} needs a wider --window.")


class ContextAttention(Aside):
    def __init__(self, shape: Shape, dropout: float, sentences: int, encode: Any) -> None:
        super().__init__()
        width, self.heads, self.encode = shape.width, shape.heads, encode
        self.distances = nn.Parameter(torch.zeros(shape.layers, sentences, 1, 2 * width))
        layers = range(shape.layers)
        self.norms = nn.ModuleList(LayerNorm(width) for _ in layers)
        self.queries = nn.ModuleList(Linear(width, width) for _ in layers)
        self.memories = nn.ModuleList(Linear(width, 2 * width) for _ in layers)
        self.outputs = nn.ModuleList(Linear(width, width) for _ in layers)
        self.gates = nn.ModuleList(Gate(width) for _ in layers)
        self.dropout = Dropout(dropout)

    def open(self, run: Pass) -> tuple[Sight, Pools]:
        source = run.source or run
        states, text, places = self.encode(source), source.text, run.context.places
        earlier = [text.earlier(places, 1 + n) for n in range(self.distances.shape[1])]
        starts, lengths = (np.concatenate(parts, 1) for parts in zip(*earlier, strict=True))
        seen = Spans(starts + text.rows * np.arange(len(earlier)), lengths)

        def pools(layer: int, _: Tensor) -> Tensor:
            return (self.memories[layer](states) + self.distances[layer].to(states)).flatten(0, 1)

        return run.sight(seen, self.heads), pools

    def join(self, layer: int, x: Tensor, attention: Attention) -> Tensor:
        normed = self.norms[layer](x)
        found = self.dropout(self.outputs[layer](attention(self.queries[layer](normed))))
        return self.gates[layer](x, found, normed, found)


class MultiSource(PassageNetwork):
    def __init__(self, vocabulary: int, shape: Shape, *dropouts: float, sentences: int) -> None:
        super().__init__(vocabulary, shape, *dropouts)
        self.context_layer = EncoderLayer(shape, dropouts[0])
        self.context_norm = LayerNorm(shape.width)
        self.encoder_aside = ContextAttention(shape, dropouts[0], sentences, self._as_context)
        self.decoder_aside = ContextAttention(shape, dropouts[0], sentences, self._as_context)

    def _as_context(self, source: Pass) -> Tensor:
        """Both sides share it."""
        if "context" not in source.notes:
            sight = source.sight(source.text.spans, self.shape.heads)
            states = self.context_layer(source.inputs, partial(attend_within, sight))
            source.notes["context"] = self.context_norm(states)
        return source.notes["context"]


class DocMultiSource(DocumentTranslator):
    Settings = MultiSourceSettings
    settings: MultiSourceSettings
    demo_options = DocumentTranslator.demo_options | {"steps": 800}
    reads_history = False

    def __init__(self, vocabulary: Vocabulary, **options: Any) -> None:
        super().__init__(vocabulary, **options)
        self.reach = self.settings.sentences
        self.network = self.settings.build(MultiSource, len(vocabulary), sentences=self.reach)
