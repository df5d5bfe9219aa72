"""MICVAE: the discrete conditional VAE, kept from collapsing by mutual information.

    z_k ~ p(z_k | x)           K independent categorical variables
    y_t ~ (1 - lambda) p_dec(y_t | x, y_<t, z) + lambda p_bow(y_t | z)       Eqs. 7 and 12

    maximise  E_q log p(y | x, z)
              - sum_k KL(mean_n q(z_k | y_n) || mean_n p(z_k | x_n))         Eq. 6
              + sum_v w_v log p_bow(v | z)                                   Eq. 11

McCarthy, Li, Gu and Dong (2020). The networks and the guide are DCVAE's. Means run over the
batch, so this is not a bound on log p(y | x). Unlike the paper, `own_kl` leaves a share of Eq. 6's
weight on each sentence's own KL, which alone teaches a source to predict its z.
"""

from dataclasses import dataclass
from typing import Literal

import pyro

from pyromt.data.batch import Batch
from pyromt.distributions import Words
from pyromt.infer import ELBO, AggregateKL, Annealing, BagOfWordsTerm, Term
from pyromt.nn.decoder import TransformerDecoder
from pyromt.nn.output import bag_of_words
from pyromt.settings import Natural, Share, Weight

from .dcvae import DCVAE, DCVAESettings


@dataclass(kw_only=True)
class MICVAESettings(DCVAESettings):
    aggregate_kl: bool = True
    """Take the KL between batch means. Without it, each sentence pays its own, as in DCVAE."""
    own_kl: Share = 0.4
    """The share of each sentence's own KL that stays beside the aggregate. The paper has 0."""
    bow_weight: Weight = 1.0
    """Weight of the bag-of-words term; 0 switches it off."""
    mixture: Share = 0.1
    """The bag of words' share of each word's probability; 0 switches it off."""
    guide_reads: Literal["pair", "target"] = "target"
    """Whether the guide is q(z|x,y) or q(z|y)."""
    anneal_steps: Natural = 0
    """Steps over which the KL's weight rises from 0 to 1. MICVAE needs none."""


class MICVAE(DCVAE):
    Settings = MICVAESettings
    settings: MICVAESettings
    length_penalty = 0.6  # at 1, its translations run longer than the references
    remedy = "Keep --aggregate-kl on, lower --own-kl, or raise --bow-weight."

    def model(self, batch: Batch) -> None:
        self.register()
        x, embedding = self.network.encode(batch.source), self.network.embedding
        with pyro.plate("pairs", len(batch)):
            z = pyro.sample("z", self.latent(x))
            code = self.latent.embed(z)
            bag = bag_of_words(embedding, code)
            output = self.output(embedding, code).mixed_with(bag, self.settings.mixture)
            pyro.sample("y", Words(TransformerDecoder(self.network, x), output), obs=batch.target)
        self.monolingual.model(batch, self.latent.standard, self.latent.embed, embedding)

    def elbo(self) -> ELBO:
        settings = self.settings
        terms: list[Term] = [
            *settings.smoothing("y", self.vocabulary),
            Annealing("z*", settings.anneal_steps),
            BagOfWordsTerm("y", settings.bow_weight),
        ]
        if settings.aggregate_kl:
            terms.append(AggregateKL("z*", settings.own_kl))
        return ELBO(*terms, *self.score_functions())
