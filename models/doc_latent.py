"""One latent vector for a whole document, with a conditional prior and a minimum rate.

    z   ~ p(z | x_1 ... x_S)
    y_s ~ p(y_s | x_s, z)            independently

    maximise  sum_s E_q log p(y_s | x_s, z) - KL(q(z | x, y) || p(z | x))
    subject to  mean KL >= 2 nats a document

Proposed by Aziz et al. (2020). A batch with m of a document's S sentences pays m / S of its KL, so
an epoch pays it once. A document is translated under one draw of z, as the prior's mean can fall
between two styles.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyro
from pyro import poutine
from torch import Tensor

from pyromt.data.batch import Batch
from pyromt.data.context import Context, Part
from pyromt.data.vocabulary import Vocabulary
from pyromt.distributions import Words
from pyromt.infer import ELBO, MinimumRate
from pyromt.nn.layers import Linear
from pyromt.nn.output import Output
from pyromt.nn.passage_decoder import PassageDecoder
from pyromt.nn.passages import PassageNetwork
from pyromt.nn.sight import sent
from pyromt.settings import Count, Weight
from pyromt.systems.document_latent import LatentDocumentTranslator, documents_of
from pyromt.systems.documents import DocumentSettings, context_of

from ..guides.document import DocumentGaussian


@dataclass(kw_only=True)
class DocLatentSettings(DocumentSettings):
    dimensions: Count = 8
    """Dimensions of z."""
    min_rate: Weight = 2.0
    """The least mean KL, in nats a document."""


class DocLatent(LatentDocumentTranslator):
    Settings = DocLatentSettings
    settings: DocLatentSettings

    def __init__(self, vocabulary: Vocabulary, **options: Any) -> None:
        super().__init__(vocabulary, **options)
        sizes = len(vocabulary), self.settings.shape.width, self.settings.dimensions
        self.network = self.settings.build(PassageNetwork, len(vocabulary))
        self.prior = DocumentGaussian(*sizes, both_sides=False)
        self.posterior = DocumentGaussian(*sizes, both_sides=True)
        # Steep, so that few draws fall between two styles and leave each sentence to choose.
        self.styles = Linear(sizes[2], sizes[1], gain=8)
        self.shift = Linear(sizes[1], sizes[1], gain=0.1)

    def model(self, batch: Batch) -> None:
        self.register()
        context, embedding = context_of(batch), self.network.embedding
        with self._each_document(context) as (documents, which):
            z = pyro.sample("z", self.prior(documents))
        output = Output(embedding, shift=self.shift(self.styles(z).tanh())[..., which, :])
        decoder = PassageDecoder(self.network, batch.source, context)
        with pyro.plate("sentences", len(batch)):
            pyro.sample("y", Words(decoder, output), obs=batch.target)

    def guide(self, batch: Batch) -> None:
        self.register()
        with self._each_document(batch.context or Context.none(*batch.pair)) as (documents, _):
            pyro.sample("z", self.posterior(documents))

    def elbo(self) -> ELBO:
        rate = [MinimumRate("z", self.settings.min_rate)] * bool(self.settings.min_rate)
        return ELBO(*self.settings.smoothing("y", self.vocabulary), *rate)

    @contextmanager
    def _each_document(self, context: Context) -> Iterator[tuple[list[Part], Tensor]]:
        """The batch's documents, and the one that each sentence is in."""
        documents, which = documents_of(context)
        shares = sent(np.bincount(which) / [*map(len, documents)], self.device)
        with (
            pyro.plate("documents", len(documents)),
            poutine.scale(scale=shares.to(self.shift.weight)),
        ):
            yield documents, sent(which, self.device)
