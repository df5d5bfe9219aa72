"""Concatenation: a Transformer with no new weights reads the previous sentence before this one.

    2to1:  y_s ~ p(y_s | x_{s-1} SEP x_s)
    2to2:  y_s ~ p(y_s | x_{s-1} SEP x_s,  y_{s-1} SEP)

Tiedemann and Scherrer (2017). The previous translation is a forced prefix, which is read and never
scored, so there is always one sentence out for one in. SEP is a symbol that no text can spell.
A sentence keeps the positions that it has alone, and the previous one's are moved far off.
"""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from pyromt.data.context import Context
from pyromt.data.encoded import Encoded, Indices, ranges
from pyromt.data.symbols import BOS
from pyromt.data.vocabulary import Vocabulary
from pyromt.nn.passages import PassageNetwork
from pyromt.nn.sight import Text
from pyromt.systems.documents import DocumentSettings, DocumentTranslator

FAR = 256


@dataclass(kw_only=True)
class ConcatSettings(DocumentSettings):
    mode: Literal["2to2", "2to1"] = "2to2"
    """Whether the previous translation is read too."""


class Concatenating(PassageNetwork):
    def __init__(self, *arguments: Any, both_sides: bool) -> None:
        super().__init__(*arguments)
        self.both_sides = both_sides

    def arrange(self, context: Context) -> tuple[Context, Indices]:
        own, follows = context.own, context.places[context.own] > 0
        source, _ = _after_previous(context.source, own, follows)
        target, prefixes = _after_previous(context.target, own, follows & self.both_sides)
        return replace(context.alone(), source=source, target=target), prefixes

    def embed(self, ids: Tensor, text: Text) -> Tensor:
        layout, places = text.layout, torch.arange(ids.shape[1], device=ids.device)
        prefixes = ((places + 1) * (text.ids == BOS)).amax(1, keepdim=True)
        positions = layout.pack(torch.where(places < prefixes, places + FAR, places - prefixes))
        return self.dropout(self.embedding(layout.pack(ids), positions, FAR + len(places)))


class DocConcat(DocumentTranslator):
    Settings = ConcatSettings
    settings: ConcatSettings
    reach = 1

    def __init__(self, vocabulary: Vocabulary, **options: Any) -> None:
        super().__init__(vocabulary, **options)
        self.reads_history = both = self.settings.mode == "2to2"
        self.network = self.settings.build(Concatenating, len(vocabulary), both_sides=both)


def _after_previous(side: Encoded, own: Indices, follows: np.ndarray) -> tuple[Encoded, Indices]:
    """Each own sentence behind the one before it, whose EOS becomes SEP; and that one's length."""
    rows = np.stack([own - 1, own], 1)
    lengths = side.lengths[rows] * np.stack([follows, np.ones_like(follows)], 1)
    ids = side.ids[ranges(side.starts[rows].ravel(), lengths.ravel())]
    joined = Encoded.end_to_end(ids, lengths.sum(1))
    ids[(joined.starts + lengths[:, 0] - 1)[follows]] = BOS
    return joined, lengths[:, 0]
