"""Variational NMT: a Gaussian latent with a conditional prior, and KL annealing.

    z   ~ p(z | x)             a diagonal Gaussian
    y_t ~ p(y_t | x, y_<t, z)

    maximise  E_q log p(y | x, z) - beta KL(q(z | x, y) || p(z | x)),  beta rising from 0 to 1

Zhang et al. (2016), put on a Transformer as in McCarthy, Li, Gu and Dong (2020).
"""

from dataclasses import dataclass
from typing import Any

import pyro
from torch import nn

from pyromt.data.batch import Batch
from pyromt.data.vocabulary import Vocabulary
from pyromt.distributions import Words
from pyromt.infer import ELBO, Annealing
from pyromt.nn.decoder import TransformerDecoder
from pyromt.nn.output import LatentOutput
from pyromt.settings import Count
from pyromt.systems.latent import LatentTranslator
from pyromt.systems.monolingual import Monolingual
from pyromt.systems.recipe import DEMO_OPTIONS, LatentSettings

from ..guides.gaussian import Gaussian


@dataclass(kw_only=True)
class VNMTSettings(LatentSettings):
    dimensions: Count = 64
    """Dimensions of z."""


class VNMT(LatentTranslator):
    Settings = VNMTSettings
    settings: VNMTSettings
    demo_options = DEMO_OPTIONS
    learns_from_monolingual = True

    def __init__(self, vocabulary: Vocabulary, **options: Any) -> None:
        super().__init__(vocabulary, **options)
        width, dimensions = self.settings.shape.width, self.settings.dimensions
        self.network = self.settings.network(len(vocabulary))
        self.prior = Gaussian(width, dimensions)
        self.posterior = Gaussian(width, dimensions, texts=2)
        self.embed = nn.Linear(dimensions, width)
        self.output = LatentOutput(width)
        self.monolingual = Monolingual(width, self.settings.monolingual_weight)

    def model(self, batch: Batch) -> None:
        self.register()
        x, embedding = self.network.encode(batch.source), self.network.embedding
        with pyro.plate("pairs", len(batch)):
            z = pyro.sample("z", self.prior(x))
            output = self.output(embedding, self.embed(z))
            pyro.sample("y", Words(TransformerDecoder(self.network, x), output), obs=batch.target)
        self.monolingual.model(batch, self.prior.standard, self.embed, embedding)

    def guide(self, batch: Batch) -> None:
        self.register()
        x, y = map(self.network.encode, batch.pair)
        with pyro.plate("pairs", len(batch)):
            pyro.sample("z", self.posterior(x, y))
        # The prior's network is the one that reads a single sentence.
        self.monolingual.guide(batch, lambda ids: self.prior(self.network.encode(ids)))

    def elbo(self) -> ELBO:
        return ELBO(
            *self.settings.smoothing("y", self.vocabulary),
            Annealing("z*", self.settings.anneal_steps),
        )
