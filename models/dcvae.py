"""The discrete conditional VAE: categorical latents with a conditional prior, and KL annealing.

    z_k ~ p(z_k | x)           K independent categorical variables
    y_t ~ p(y_t | x, y_<t, z)

    maximise  E_q log p(y | x, z) - beta KL(q(z | x, y) || p(z | x)),  beta rising from 0 to 1

McCarthy, Li, Gu and Dong (2020). One network G, the encoder and its heads, gives both
p(z | x) = G(x) and q(z | x, y) = G(x, y).
"""

from dataclasses import dataclass
from typing import Any, Literal

import pyro
from pyro.distributions.torch_distribution import TorchDistributionMixin
from torch import Tensor

from pyromt.data.batch import Batch
from pyromt.data.vocabulary import Vocabulary
from pyromt.distributions import Words
from pyromt.distributions.gumbel import Relaxation
from pyromt.infer import ELBO, Annealing, ScoreFunction, Term
from pyromt.nn.decoder import TransformerDecoder
from pyromt.nn.output import LatentOutput
from pyromt.settings import Count, Positive
from pyromt.systems.latent import LatentTranslator
from pyromt.systems.monolingual import Monolingual
from pyromt.systems.recipe import DEMO_OPTIONS, LatentSettings

from ..guides.categorical import Categoricals


@dataclass(kw_only=True)
class DCVAESettings(LatentSettings):
    variables: Count = 4
    """Categorical variables in z."""
    values: Count = 16
    """Values of each variable."""
    guide_reads: Literal["pair", "target"] = "pair"
    """Whether the guide is q(z|x,y) or q(z|y)."""
    relaxation: Relaxation = "soft"
    """The Gumbel-softmax sample that training uses. With none, it is exact and uses REINFORCE."""
    temperature: Positive = 1.0
    """Temperature of the Gumbel-softmax."""


class DCVAE(LatentTranslator):
    Settings = DCVAESettings
    settings: DCVAESettings
    demo_options = DEMO_OPTIONS
    learns_from_monolingual = True

    def __init__(self, vocabulary: Vocabulary, **options: Any) -> None:
        super().__init__(vocabulary, **options)
        settings, width = self.settings, self.settings.shape.width
        self.network = settings.network(len(vocabulary))
        self.latent = Categoricals(width, settings.variables, settings.values, settings.temperature)
        self.output = LatentOutput(width)
        self.monolingual = Monolingual(width, settings.monolingual_weight)

    def model(self, batch: Batch) -> None:
        self.register()
        x, embedding = self.network.encode(batch.source), self.network.embedding
        with pyro.plate("pairs", len(batch)):
            z = pyro.sample("z", self.latent(x))
            output = self.output(embedding, self.latent.embed(z))
            pyro.sample("y", Words(TransformerDecoder(self.network, x), output), obs=batch.target)
        self.monolingual.model(batch, self.latent.standard, self.latent.embed, embedding)

    def guide(self, batch: Batch) -> None:
        self.register()
        evidence = batch.pair if self.settings.guide_reads == "pair" else batch.pair[1:]
        with pyro.plate("pairs", len(batch)):
            pyro.sample("z", self.posterior(*evidence))
        self.monolingual.guide(batch, self.posterior)

    def posterior(self, *texts: Tensor) -> TorchDistributionMixin:
        return self.latent(*map(self.network.encode, texts), relaxation=self.settings.relaxation)

    def elbo(self) -> ELBO:
        return ELBO(
            *self.settings.smoothing("y", self.vocabulary),
            Annealing("z*", self.settings.anneal_steps),
            *self.score_functions(),
        )

    def score_functions(self) -> list[Term]:
        """Without a relaxation, each z is rewarded by what is generated from it."""
        if self.settings.relaxation != "none":
            return []
        return [
            ScoreFunction("z", "log_p.y", "smoothing.y", "bag_of_words.y"),
            ScoreFunction("z_source", "log_p.source_text"),
            ScoreFunction("z_target", "log_p.target_text"),
        ]
