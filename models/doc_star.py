"""Doc-Star: each sentence has one summary vector, through which its neighbours see it.

    r_s = the mean of its word vectors, and then in each layer:
    r_s <- attend(r_s, the words of s)        h <- attend(h, the summaries in the window)

After the relay node of Guo et al. (2019), as Lopes et al. (2020) describe it. A target word sees
only the summaries of earlier sentences. Keys say how far away a summary is.
"""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pyromt.data.vocabulary import Vocabulary
from pyromt.nn.layers import LayerNorm, Linear
from pyromt.nn.passages import Aside, Pass, PassageNetwork, Pools
from pyromt.nn.sight import Sight, Spans
from pyromt.nn.transformer import Attention, Encoding, Shape, Sublayer
from pyromt.systems.documents import DocumentTranslator


class Relay(Aside):
    def __init__(self, shape: Shape, dropout: float, distances: np.ndarray) -> None:
        """`distances` are those of the sentences that a word sees, negative for earlier ones."""
        super().__init__()
        width, self.heads, self.distances = shape.width, shape.heads, distances
        self.offsets = nn.Parameter(torch.randn(shape.layers, len(distances), 2 * width) / 8)
        self.gather, self.spread = (
            nn.ModuleList(Sublayer(width, width, width, dropout) for _ in range(shape.layers))
            for _ in range(2)
        )
        self.of_words, self.of_summaries = (
            nn.ModuleList(
                nn.Sequential(LayerNorm(width), Linear(width, 2 * width))
                for _ in range(shape.layers)
            )
            for _ in range(2)
        )
        for sublayer in self.spread:  # at first it leaves a sentence-level run almost alone
            sublayer.get_parameter("project_out.weight").detach().mul_(0.1)

    def open(self, run: Pass) -> tuple[Sight, Pools]:
        text, context, count = run.text, run.context, len(self.distances)
        rows = np.arange(len(context.places))[:, None]
        to_words = Sight(Spans(rows, np.ones_like(rows)), text.spans, self.heads, text.device)
        near = (-context.places[:, None] <= self.distances) & (
            self.distances <= context.later[:, None]
        )
        seen = Spans((rows + self.distances) * count + np.arange(count), near.astype(np.int64))
        summaries = Encoding(run.inputs, text.layout).mean().to(run.inputs.dtype)

        def pools(layer: int, x: Tensor) -> Tensor:
            nonlocal summaries
            summaries = self.gather[layer](
                summaries, partial(to_words, pool=self.of_words[layer](x))
            )
            pool = self.of_summaries[layer](summaries)[:, None] + self.offsets[layer].to(x.dtype)
            return pool.flatten(0, 1)

        return run.sight(seen, self.heads), pools

    def join(self, layer: int, x: Tensor, attention: Attention) -> Tensor:
        return self.spread[layer](x, attention)


class DocStar(DocumentTranslator):
    demo_options = DocumentTranslator.demo_options | {"steps": 800}

    def __init__(self, vocabulary: Vocabulary, **options: Any) -> None:
        super().__init__(vocabulary, **options)
        settings = self.settings
        distances = np.arange(1 - settings.window, settings.window)
        self.network = settings.build(PassageNetwork, len(vocabulary))
        self.network.encoder_aside = Relay(settings.shape, settings.dropout, distances)
        self.network.decoder_aside = Relay(
            settings.shape, settings.dropout, distances[distances < 0]
        )
