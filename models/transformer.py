"""The Transformer with no latent variable, trained by maximum likelihood.

    y_t ~ p(y_t | x, y_<t)

The baseline of McCarthy, Li, Gu and Dong (2020). Its guide is empty, so its ELBO is log p(y|x).
"""

from typing import Any

import pyro

from pyromt.data.batch import Batch
from pyromt.data.vocabulary import Vocabulary
from pyromt.distributions import Words
from pyromt.infer import ELBO
from pyromt.nn.decoder import TransformerDecoder
from pyromt.nn.output import Output
from pyromt.systems.recipe import DEMO_OPTIONS, TransformerSettings
from pyromt.systems.translator import Translator


class Transformer(Translator):
    Settings = TransformerSettings
    settings: TransformerSettings
    demo_options = DEMO_OPTIONS

    def __init__(self, vocabulary: Vocabulary, **options: Any) -> None:
        super().__init__(vocabulary, **options)
        self.network = self.settings.network(len(vocabulary))

    def model(self, batch: Batch) -> None:
        self.register()
        decoder = TransformerDecoder(self.network, self.network.encode(batch.source))
        with pyro.plate("pairs", len(batch)):
            pyro.sample("y", Words(decoder, Output(self.network.embedding)), obs=batch.target)

    def elbo(self) -> ELBO:
        return ELBO(*self.settings.smoothing("y", self.vocabulary))
