"""A Transformer and the bit-vector aligner, trained together on shared embeddings and encoder.

    y_t  ~ p(y_t | x, y_<t)
    a_ji ~ Bernoulli(pi_ji),   y_j ~ p(y_j | x, a_j)            the target, explained again

    maximise  log p(y | x) + weight ELBO_aligner

Aziz et al. (2020). Only the aligner's guide reads encoder states. If its model did too, one
position could carry the whole sentence, and links would mean nothing.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import pyro
import torch.nn.functional as F
from pyro import poutine
from torch import Tensor

from pyromt.data.batch import Batch
from pyromt.distributions import Words
from pyromt.infer import ELBO
from pyromt.nn.decoder import TransformerDecoder
from pyromt.nn.layers import Linear
from pyromt.nn.output import Output
from pyromt.settings import Positive
from pyromt.systems.recipe import DEMO_OPTIONS, TransformerSettings
from pyromt.systems.system import System
from pyromt.systems.translator import Translator

from .bitvector import BitVector, LinkSettings


@dataclass(kw_only=True)
class MultitaskSettings(LinkSettings, TransformerSettings):
    alignment_weight: Positive = 0.1
    """Weight of the aligner's ELBO. At 1 it harms the translations."""


class Multitask(Translator, BitVector):  # type: ignore
    """It scores as a translator. Evaluation adds AER to BLEU, if there are gold links."""

    Settings = MultitaskSettings
    settings: MultitaskSettings
    training_options: ClassVar[dict[str, Any]] = {}
    demo_options = DEMO_OPTIONS | {"steps": 800}
    prepare = System.prepare  # type: ignore
    evaluate, evaluate_text = BitVector.evaluate, Translator.evaluate  # type: ignore

    def model(self, batch: Batch) -> None:
        self.register()
        decoder = TransformerDecoder(self.network, self.network.encode(batch.source))
        with pyro.plate("pairs", len(batch)):
            y = pyro.sample("y", Words(decoder, Output(self.network.embedding)), obs=batch.target)
        with poutine.scale(scale=self.settings.alignment_weight):
            self.generate("y_again", Batch(batch.source, y))

    def guide(self, batch: Batch) -> None:
        with poutine.scale(scale=self.settings.alignment_weight):
            super().guide(batch)

    def elbo(self) -> ELBO:
        smoothing = self.settings.smoothing("y", self.vocabulary)
        return ELBO(*smoothing, *self.link_terms(reward="log_p.y_again"), max_plate_nesting=2)

    def build_networks(self) -> int:
        width = self.settings.shape.width
        self.network = self.settings.network(len(self.vocabulary))
        self.to_target = Linear(width, width, gain=0.1)
        return width

    @property
    def output(self) -> Tensor:  # type: ignore
        return self.network.embedding.table

    def embed(self, source: Tensor) -> Tensor:
        return self.to_target(F.embedding(source, self.output)) * math.sqrt(self.output.shape[1])

    def read(self, source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        texts = map(self.network.encode, (source, target))
        # Scaled as attention is, or scores would start far from 0.
        scale = self.output.shape[1] ** -0.25
        x, y = (scale * text.layout.unpack(text.rows).to(self.output.dtype) for text in texts)
        return x, y
