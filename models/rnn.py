"""The attentional RNN with no latent variable, trained by maximum likelihood.

    y_t ~ p(y_t | x, y_<t)

Bahdanau, Cho and Bengio (2015): the conditional baseline of Eikema and Aziz (2019).
"""

from typing import Any

import pyro

from pyromt.data.batch import Batch
from pyromt.data.vocabulary import Vocabulary
from pyromt.distributions import Words
from pyromt.infer import ELBO
from pyromt.nn.attentional import AttentionalDecoder
from pyromt.nn.output import Output
from pyromt.systems.recipe import RNN_DEMO, RNNSettings
from pyromt.systems.translator import Translator


class RNN(Translator):
    Settings = RNNSettings
    settings: RNNSettings
    demo_options = RNN_DEMO

    def __init__(self, vocabulary: Vocabulary, **options: Any) -> None:
        super().__init__(vocabulary, **options)
        self.network = self.settings.network(len(vocabulary))

    def model(self, batch: Batch) -> None:
        self.register()
        decoder = AttentionalDecoder(self.network, self.network.encode(batch.source))
        with pyro.plate("pairs", len(batch)):
            pyro.sample("y", Words(decoder, Output(self.network.embedding)), obs=batch.target)

    def elbo(self) -> ELBO:
        return ELBO(*self.settings.smoothing("y", self.vocabulary))
