"""Local and global context: one layer reads the whole passage, and the decoder remembers.

    hL  = encode(x_s + its place in the passage)        each sentence alone
    hG  = one more layer over all of them, which knows their distances
    h   = LayerNorm(g hL + (1 - g) hG),    g = sigmoid(W [hL; hG] + b)
    y_s ~ p(y_s | h_s, the decoder's states for y_{s-1})

Zheng et al. (2020). A lone sentence bypasses the global layer. The memory is not detached, and its
keys say how far each is from the end of its sentence, in place of Transformer-XL's positions.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pyromt.data.context import blank
from pyromt.data.outline import Outline
from pyromt.data.vocabulary import Vocabulary
from pyromt.errors import UserError
from pyromt.nn.across import AcrossSentences
from pyromt.nn.gate import Gate
from pyromt.nn.passages import Pass, PassageNetwork, Pools
from pyromt.nn.sight import Spans
from pyromt.nn.transformer import EncoderLayer, Encoding, Shape
from pyromt.systems.documents import DocumentTranslator

_FARTHEST = 32


class LocalAndGlobal(PassageNetwork):
    def __init__(self, vocabulary: int, shape: Shape, *dropouts: float, window: int) -> None:
        super().__init__(vocabulary, shape, *dropouts)
        self.places = nn.Parameter(torch.zeros(window, shape.width))
        self.global_layer = EncoderLayer(shape, dropouts[0])
        self.across = AcrossSentences(shape.heads, shape.width, window)
        self.fuse = Gate(shape.width)
        self.from_end = nn.Parameter(torch.randn(shape.layers, _FARTHEST, 2 * shape.width) / 8)
        # At full strength, the last sentence's n-th word is mistaken for this one's.
        self.strength = nn.Parameter(torch.full((shape.layers, 2 * shape.width), 0.1))

    def source_inputs(self, run: Pass) -> Tensor:
        if run.context.places.max() >= (window := len(self.places)):
            raise UserError(f"The passages are too long. Set the corpus's window to {window}.")
        words = super().source_inputs(run)
        return words + F.embedding(run.text.by_row(run.context.places), self.places).to(words)

    def source_outputs(self, run: Pass, x: Tensor) -> Tensor:
        def attention(projected: Tensor) -> Tensor:
            found, run.notes["shares"] = self.across(run, projected)
            return found

        whole, context = self.global_layer(x, attention), run.context
        fused = self.fuse(x, whole, self.encoder_norm(x), self.encoder_norm(whole))
        is_lone = run.text.by_row(context.places + context.later == 0)
        return self.encoder_norm(x.where(is_lone[:, None], fused))

    def history(self, run: Pass) -> tuple[Spans, Pools]:
        text = run.text
        left = text.by_row(text.sentences.lengths) - 1 - text.layout.positions
        left, previous = left.clamp(max=_FARTHEST - 1), text.earlier(run.context.places)

        def with_memory(layer: int, pool: Tensor) -> Tensor:
            distances = F.embedding(left, self.from_end[layer]).to(pool)
            return torch.cat([pool, distances.addcmul(pool, self.strength[layer].to(pool))])

        return Spans(previous.starts + text.rows, previous.lengths).then(text.spans), with_memory


class DocGlobal(DocumentTranslator):
    def __init__(self, vocabulary: Vocabulary, **options: Any) -> None:
        super().__init__(vocabulary, **options)
        window = self.settings.window
        self.network = self.settings.build(LocalAndGlobal, len(vocabulary), window=window)

    def attention(self, passage: Sequence[str]) -> np.ndarray:
        """The share of each source sentence's global attention that goes to each other one."""
        [source], count = self._encode(passage), len(passage)
        if not 2 <= count <= self.settings.window:
            raise UserError(f"A passage has from 2 to {self.settings.window} sentences.")
        outline = Outline(source, blank(count), np.zeros((count, 2), np.int64))
        with self.predicting("float32"):
            run = self.network.read(outline.context(np.array([0]), np.array([count])))
            shares = Encoding(run.notes["shares"].mean(1), run.text.layout).mean()
        return shares[:, :count].cpu().numpy()
