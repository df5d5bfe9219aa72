"""AEVNMT: a joint model of a sentence and its translation, from one latent vector.

    z   ~ p(z)
    x_t ~ p(x_t | x_<t, z)
    y_t ~ p(y_t | x, y_<t, z)

    maximise  E_q [log p(x | z) + log p(y | x, z)] - KL(q(z | x) || p(z))
    subject to  mean KL >= 5 nats

Eikema and Aziz (2019), with the priors, constraints and side loss of Aziz et al. (2020). It
translates with z at the centre of q(z | x). A guide q(z | x, y) cannot do that, so a second
network q(z | x) then learns to predict the guide's draws.
"""

from dataclasses import dataclass
from typing import Any, Literal

import pyro
from pyro.distributions.torch_distribution import TorchDistributionMixin
from torch import Tensor

from pyromt.data.batch import Batch
from pyromt.data.vocabulary import Vocabulary
from pyromt.infer import ELBO, Extra, Objective
from pyromt.nn.language import LanguageNetwork
from pyromt.nn.layers import Embedding
from pyromt.nn.weak import LexicalGenerator
from pyromt.settings import Weight
from pyromt.systems.generators import SentenceGenerator, TranslationGenerator
from pyromt.systems.joint import JointTranslator
from pyromt.systems.recipe import DEMO_OPTIONS, EitherSettings

from ..guides.space import LatentSpace, SpaceSettings


@dataclass(kw_only=True)
class AEVNMTSettings(SpaceSettings, EitherSettings):
    guide_reads: Literal["source", "pair"] = "source"
    """Whether the guide is q(z|x) or q(z|x,y)."""
    ibm1_weight: Weight = 0.0
    """Weight of the IBM-1 side loss; 0 switches it off."""


class AEVNMT(JointTranslator):
    Settings = AEVNMTSettings
    settings: AEVNMTSettings
    demo_options = DEMO_OPTIONS | {"steps": 800}

    def __init__(self, vocabulary: Vocabulary, **options: Any) -> None:
        super().__init__(vocabulary, **options)
        settings = self.settings
        self.network = settings.either_network(len(vocabulary))
        embedding, feed, dimensions = self.network.embedding, settings.feed, settings.dimensions
        # Unlike the paper's, it has word vectors of its own: sharing them harms translation.
        own_words = Embedding(*embedding.table.shape)
        language = LanguageNetwork(own_words, 1, settings.dropout, settings.word_dropout)
        self.sentence = SentenceGenerator(language, settings.max_length, feed, dimensions)
        self.translation = TranslationGenerator(self.network, feed, dimensions)
        self.reads_target = settings.guide_reads == "pair"
        self.space = LatentSpace(settings, embedding, texts=1 + self.reads_target)
        if self.reads_target:
            self.predictor = self.space.new_guide(embedding)
        if settings.ibm1_weight:
            self.lexicon = LexicalGenerator(len(vocabulary), dimensions)

    def model(self, batch: Batch) -> None:
        self.register()
        with pyro.plate("pairs", len(batch)):
            z = pyro.sample("z", self.prior())
            x = pyro.sample("x", self.sentence(z), obs=batch.source)
            pyro.sample("y", self.translation(x, z), obs=batch.target)

    def guide(self, batch: Batch) -> None:
        self.register()
        with pyro.plate("pairs", len(batch)):
            pyro.sample("z", self.posterior(batch))

    def elbo(self) -> ELBO:
        terms = self.settings.smoothing("y", self.vocabulary)
        if self.settings.ibm1_weight:
            terms.append(Extra("ibm1", self._ibm1, self.settings.ibm1_weight))
        if self.reads_target:
            terms.append(Extra("predictor", self._predicted))
        # Label smoothing regularises the decoder, and is no reward for a discrete guide.
        return self.space.elbo(*terms, rewards=("log_p.x", "log_p.y", "ibm1"))

    def prior(self) -> TorchDistributionMixin:
        return self.space.prior()

    def posterior(self, batch: Batch) -> TorchDistributionMixin:
        if not self.reads_target:
            return self.space.posterior(batch.source)
        if batch.target is None:
            return self.predictor(batch.source)
        return self.space.posterior(*batch.pair)

    def _ibm1(self, objective: Objective) -> Tensor:
        return self.lexicon(*(objective.sites[name].value for name in "zxy"))

    def _predicted(self, objective: Objective) -> Tensor:
        """log q(z | x) at draws of q(z | x, y), which this term leaves alone."""
        guide, source = objective.sites["z"].guide, objective.sites["x"].value
        return self.predictor(source).log_prob(guide.sample((8,))).mean(0)
