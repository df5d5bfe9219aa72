"""An LSTM language model with no latent variable, trained by maximum likelihood.

    x_t ~ p(x_t | x_<t)

The baseline of Pelsmaeker and Aziz (2020), with an LSTM for their GRU.
"""

from typing import Any

import pyro

from pyromt.data.batch import Batch
from pyromt.data.vocabulary import Vocabulary
from pyromt.systems.generators import sentences
from pyromt.systems.language import LanguageModel
from pyromt.systems.recipe import LANGUAGE_TRAINING, RNN_DEMO, LanguageSettings


class LM(LanguageModel):
    Settings = LanguageSettings
    settings: LanguageSettings
    training_options = LANGUAGE_TRAINING
    demo_options = RNN_DEMO

    def __init__(self, vocabulary: Vocabulary, **options: Any) -> None:
        super().__init__(vocabulary, **options)
        self.network = self.settings.network(len(vocabulary))

    def model(self, batch: Batch) -> None:
        self.register()
        with pyro.plate("sentences", len(batch)):
            words = sentences(self.network, len(batch), self.settings.max_length)
            pyro.sample("x", words, obs=batch.source)
