"""A text classifier that selects the words that it reads.

    z_i ~ HardKuma(a_i(x), b_i(x))             exactly 0 for a word that is left out
    y   ~ Categorical(f(z_1 x_1, z_2 x_2, ...))

    maximise  E_z log p(y | x, z)    subject to  the share of z_i > 0 being 30%

Bastings, Aziz and Titov (2019). The guide is the model's own selector, so there is no KL. Bernoulli
gates, trained by REINFORCE, are the baseline of Lei, Barzilay and Jaakkola (2016).

Under a relaxed Beta-Bernoulli prior the selector is a guide alone, and a KL replaces the target:

    pi ~ Beta(alpha, beta)      z_i ~ HardUniform(p0 = 0.8 (1 - pi), p1 = 0.8 pi)
"""

from dataclasses import dataclass
from typing import Any, Literal

import pyro
import torch
from pyro import poutine
from pyro.distributions import Beta, Categorical
from pyro.distributions.torch_distribution import TorchDistributionMixin
from torch import Tensor, nn

from pyromt.data.batch import Batch
from pyromt.data.examples import LabelVocabulary
from pyromt.data.symbols import PAD
from pyromt.distributions import HardUniform
from pyromt.distributions.selection import Selection
from pyromt.errors import UserError
from pyromt.infer import ELBO, Constraint, Extra, Objective, ScoreFunction, Term
from pyromt.nn.layers import Dropout
from pyromt.nn.recurrent import BiLSTM
from pyromt.nn.sharing import once
from pyromt.settings import Count, Positive, Probability, Share
from pyromt.systems.classifier import MOST_WORDS, Classifier
from pyromt.systems.system import Metrics, SystemSettings

from ..guides.selector import Selector, chance_of_reading

_AT_THE_ENDS = 0.8
_DAMPING = 2
_GAIN = 8  # on word vectors, so that a rare word learns in the few steps that it has
_STRENGTH = 100  # alpha + beta


@dataclass(kw_only=True)
class RationaleSettings(SystemSettings):
    max_length: Count = MOST_WORDS
    """Words a text. Training drops longer ones."""
    gates: Literal["hardkuma", "bernoulli", "none"] = "hardkuma"
    """Bernoulli gates train by REINFORCE. With none, the classifier reads everything."""
    dependent: bool = False
    """Let each gate see the gates before it."""
    share: Probability = 0.3
    """The share of each text's words to select, on average."""
    transitions: Probability | None = None
    """For unbroken rationales: the most starts and ends of selected runs for each word."""
    prior: Literal["none", "beta-bernoulli"] = "none"
    """With a prior, --share is its mean, and no longer a target."""
    kl_weight: Positive = 0.01
    """Of the KL to that prior. At 1, no label is worth the cost of choosing words."""
    width: Count = 64
    """Of word vectors, and of each LSTM."""
    dropout: Share = 0.5
    """On word vectors and states."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.prior != "none" and (self.gates != "hardkuma" or self.dependent):
            raise UserError("--prior beta-bernoulli needs --gates hardkuma, and no --dependent.")
        if self.prior == "none" and self.kl_weight != RationaleSettings.kl_weight:
            raise UserError("--kl-weight goes with --prior beta-bernoulli.")
        if self.gates == "none" and (self.dependent or self.transitions):
            raise UserError("--dependent and --transitions need gates. Leave out --gates none.")


class Rationale(Classifier):
    Settings = RationaleSettings
    settings: RationaleSettings

    def __init__(self, vocabulary: LabelVocabulary, **options: Any) -> None:
        super().__init__(vocabulary, **options)
        settings, width = self.settings, self.settings.width
        self.pieces = nn.EmbeddingBag(len(vocabulary), width, mode="sum", padding_idx=PAD)
        self.pieces.weight.detach().mul_(0.2 / _GAIN)
        self.reader, self.dropout = BiLSTM(width, width), Dropout(settings.dropout)
        self.head = nn.Linear(2 * width, len(vocabulary.labels))
        if settings.gates != "none":
            binary = settings.gates == "bernoulli"
            self.selector = Selector(
                width, settings.dropout, binary, settings.dependent, settings.share
            )

    def model(self, batch: Batch) -> None:
        self.register()
        x, label = batch.source, None if batch.target is None else batch.target[:, 0] - 1
        with pyro.plate("texts", len(batch)):
            with poutine.scale(scale=self.settings.kl_weight):
                z = pyro.sample("z", self._prior(x)) if self.selects else x[..., 0] != PAD
            pyro.sample("y", self.labels(x, z), obs=label)

    def guide(self, batch: Batch) -> None:
        self.register()
        if self.selects:
            z = self.selection(batch.source)
            with pyro.plate("texts", len(batch)), poutine.scale(scale=self.settings.kl_weight):
                if self.settings.prior != "none":  # the best q(pi) is conjugate
                    pyro.sample("pi", self._rate(_at_the_ends(z)))
                pyro.sample("z", z)

    def elbo(self) -> ELBO:
        settings, terms = self.settings, list[Term]()
        if self.selects and settings.prior == "none":
            terms.append(Constraint("fewer", _share, at_most=settings.share, damping=_DAMPING))
            terms.append(Constraint("more", _share, at_least=settings.share, damping=_DAMPING))
        if settings.prior != "none":
            terms.append(Extra("mean_log_pi", _without_the_draw))
        if settings.transitions:
            # Gently at first: reading every word, or none, has no transitions at all.
            most = settings.transitions
            terms.append(Constraint("transitions", _transitions, at_most=most, start=0.05))
        return ELBO(*terms, ScoreFunction("z", "log_p.y", self_critic=True))

    def diagnose(self, metrics: Metrics) -> list[str]:
        target, selected = 100 * self.settings.share, metrics["selected"]
        if self.selects and self.settings.prior == "none" and abs(selected - target) > 10:
            return [
                f"The best weights select {selected:.0f}% of the words, and the target is "
                f"{target:.0f}%. Train for longer, or try --checkpoint last."
            ]
        return []

    @property
    def selects(self) -> bool:
        return self.settings.gates != "none"

    def selection(self, x: Tensor) -> Selection:
        return once(self._select, x)

    def labels(self, x: Tensor, z: Tensor) -> TorchDistributionMixin:
        """Word vectors are gated, and never states, so nothing of an unread word gets through."""
        words = self.dropout(once(self._embed, x)) * z[..., None]
        real = (x[..., 0] != PAD).expand_as(z).reshape(-1, z.shape[-1])
        states = self.reader(words.reshape(*real.shape, -1), real)
        pooled = (states * real[..., None]).sum(1) / real.sum(1, keepdim=True)
        return Categorical(logits=self.head(self.dropout(pooled)).view(*z.shape[:-1], -1))

    def _select(self, x: Tensor) -> Selection:
        return self.selector(once(self._embed, x), x[..., 0] != PAD)

    def _embed(self, x: Tensor) -> Tensor:
        return _GAIN * self.pieces(x.flatten(0, 1)).unflatten(0, x.shape[:2])

    def _prior(self, x: Tensor) -> TorchDistributionMixin:
        if self.settings.prior == "none":
            return self.selection(x)
        pi = pyro.sample("pi", self._rate(self.head.bias.new_zeros(2)))[..., None]
        gate = HardUniform(_AT_THE_ENDS * (1 - pi), _AT_THE_ENDS * pi)
        return gate.expand((*pi.shape[:-1], x.shape[1])).to_event(1)

    def _rate(self, counts: Tensor) -> TorchDistributionMixin:
        share, (open_, shut) = self.settings.share, counts.unbind(-1)
        return Beta(_STRENGTH * share + open_, _STRENGTH * (1 - share) + shut)


def _at_the_ends(z: Selection) -> Tensor:
    """How many gates are expected to be 1, and to be 0, as [..., 2]."""
    masses = torch.stack(z.given(z.drawn).log_masses()[::-1], -1).exp()
    return (masses * z.real[..., None]).sum(-2)


def _without_the_draw(objective: Objective) -> Tensor:
    """The gates' KL is linear in log pi and log(1 - pi), so their means can replace the draw."""
    pi, z = objective.sites["pi"], objective.sites["z"]
    shapes = torch.stack([pi.guide.concentration1, pi.guide.concentration0], -1)
    means = shapes.digamma() - shapes.sum(-1, keepdim=True).digamma()
    drawn = torch.stack([pi.value, 1 - pi.value], -1).log()
    return z.scaled((_at_the_ends(z.guide) * (means - drawn)).sum(-1))


def _chances(objective: Objective) -> tuple[Tensor, Tensor]:
    z = objective.sites["z"]
    return chance_of_reading(z.guide.given(z.value)) * z.guide.real, z.guide.real


def _share(objective: Objective) -> Tensor:
    read, real = _chances(objective)
    return read.sum(-1) / real.sum(-1)


def _transitions(objective: Objective) -> Tensor:
    read, real = _chances(objective)
    before, after = read[..., :-1], read[..., 1:]
    return ((before + after - 2 * before * after) * real[..., 1:]).sum(-1) / real.sum(-1)
