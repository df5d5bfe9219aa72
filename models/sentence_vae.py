"""The sentence VAE, with a choice of priors and a minimum rate.

    z   ~ p(z)
    x_t ~ p(x_t | x_<t, z)

    maximise  E_q log p(x | z) - KL(q(z | x) || p(z))    subject to  mean KL >= 5 nats

Bowman et al. (2016), with the priors and the constraint of Pelsmaeker and Aziz (2020).
"""

from dataclasses import dataclass
from typing import Any

import pyro
from pyro.distributions.torch_distribution import TorchDistributionMixin
from torch import Tensor

from pyromt.data.batch import Batch
from pyromt.data.vocabulary import Vocabulary
from pyromt.infer import ELBO
from pyromt.systems.autoencoder import Autoencoder
from pyromt.systems.generators import SentenceGenerator
from pyromt.systems.language import LanguageModel
from pyromt.systems.recipe import LANGUAGE_TRAINING, RNN_DEMO, LanguageSettings

from ..guides.space import LatentSpace, SpaceSettings


@dataclass(kw_only=True)
class SentenceVAESettings(SpaceSettings, LanguageSettings):
    pass


class SentenceVAE(Autoencoder, LanguageModel):
    Settings = SentenceVAESettings
    settings: SentenceVAESettings
    training_options = LANGUAGE_TRAINING
    demo_options = RNN_DEMO

    def __init__(self, vocabulary: Vocabulary, **options: Any) -> None:
        super().__init__(vocabulary, **options)
        settings = self.settings
        self.network = settings.network(len(vocabulary))
        self.sentence = SentenceGenerator(
            self.network, settings.max_length, settings.feed, settings.dimensions
        )
        self.space = LatentSpace(settings, self.network.embedding)

    def model(self, batch: Batch) -> None:
        self.register()
        with pyro.plate("sentences", len(batch)):
            z = pyro.sample("z", self.prior())
            pyro.sample("x", self.sentence(z), obs=batch.source)

    def guide(self, batch: Batch) -> None:
        self.register()
        with pyro.plate("sentences", len(batch)):
            pyro.sample("z", self.posterior(batch))

    def elbo(self) -> ELBO:
        return self.space.elbo()

    def prior(self) -> TorchDistributionMixin:
        return self.space.prior()

    def posterior(self, batch: Batch) -> TorchDistributionMixin:
        return self.space.posterior(batch.source)

    def _log_probs(self, batch: Batch, samples: int) -> Tensor:
        draws = self._importance_sample(batch, [self.posterior(batch)], samples)
        return (draws["z"] + draws["x"]).logsumexp(0)
