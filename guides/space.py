"""A sentence's latent vector, chosen by settings: its prior, its guide, and its terms."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from pyro.distributions.torch_distribution import TorchDistributionMixin
from torch import Tensor, nn

from pyromt.data.corpus import Corpus
from pyromt.errors import UserError
from pyromt.infer import (
    ELBO,
    Annealing,
    Constraint,
    Extra,
    FreeBits,
    MinimumRate,
    Objective,
    SampleComponent,
    ScoreFunction,
    SumSupport,
    Term,
)
from pyromt.nn.feed import Entry
from pyromt.nn.layers import Embedding
from pyromt.nn.sharing import once
from pyromt.nn.weak import NonAutoregressive, WeakGenerator
from pyromt.settings import Count, Natural, Positive, Weight, flag
from pyromt.systems import priors
from pyromt.systems.system import SystemSettings

from .sentence import Family, SentenceGuide

# What each prior's z is, and the guides that draw such values. The first is the default.
_REAL = ("real numbers", ("gaussian", "mixture"))
_FITTING: dict[str, tuple[str, tuple[Any, ...]]] = {
    "gaussian": _REAL,
    "mog": _REAL,
    "vamp": _REAL,
    "bernoulli": ("bits", ("bernoulli",)),
    "hardkuma": ("values that are 0, 1 or between", ("hardkuma",)),
}
_ESTIMATORS: dict[Any, tuple[Any, ...]] = {
    "mixture": ("exact", "sampled", "sparsemax"),
    "bernoulli": ("sampled", "topk", "sparsemap"),
}
_SPARSE: dict[Any, Any] = {"sparsemax": "topk", "topk": "topk", "sparsemap": "sparsemap"}
_WEAK = {"bow": WeakGenerator, "nonar": NonAutoregressive}
_USUAL_RATE, _USUAL_LENGTH = 5.0, 20.0


@dataclass(kw_only=True)
class SpaceSettings(SystemSettings):
    dimensions: Count = 32
    """Dimensions of z."""
    prior: Literal["gaussian", "mog", "vamp", "bernoulli", "hardkuma"] = "gaussian"
    """N(0, I), a learned mixture of Gaussians, the VampPrior, fair bits or HardUniform factors."""
    components: Count | None = None
    """Components of --prior mog, or pseudo-inputs of --prior vamp. By default 100."""
    pseudo_length: Positive | None = None
    """The pseudo-inputs' mean length. By default that of the training sentences."""
    guide: Family | None = None
    """The guide's family. By default the simplest that fits the prior."""
    guide_components: Count | None = None
    """Components of --guide mixture. By default 4."""
    estimator: Literal["exact", "sampled", "sparsemax", "topk", "sparsemap"] | None = None
    """The gradient for what is discrete. --guide mixture: exact (the default), sampled or
    sparsemax. --prior bernoulli: sampled (the default), topk or sparsemap."""
    support: Count | None = None
    """The most bit vectors of --estimator topk. By default 10."""
    feed: Entry = "output"
    """Where z enters: the output layer, the first state as in the papers, or every input too."""
    min_rate: Weight | None = None
    """The least mean KL in nats. By default 5, less for few factors, or 0 with the next three."""
    free_bits: Weight = 0.0
    """Nats of the mean KL that cost nothing."""
    anneal_steps: Natural = 0
    """Steps over which the KL's weight rises from 0 to 1."""
    weak: Literal["none", "bow", "nonar", "both"] = "none"
    """Weak generators that z must serve: a bag of words, a non-autoregressive one, or both."""
    weak_gain: Positive | None = None
    """Nats a sentence by which each weak generator must beat itself without z. By default 5."""

    def __post_init__(self) -> None:
        super().__post_init__()
        values, guides = _FITTING[self.prior]
        self.guide = self.guide or guides[0]
        if self.guide not in guides:
            raise UserError(
                f"--guide {self.guide} does not fit --prior {self.prior}, whose z holds {values}: "
                f"a guide must draw the same values. Use --guide {' or '.join(guides)}."
            )
        # Near their capacity, factors meet a rate by staying the same for every sentence.
        capacity = math.inf if self.guide in _REAL[1] else self.dimensions * math.log(2)
        usual_rate, weak = min(_USUAL_RATE, capacity / 4), self.weak != "none"
        self._fill("components", 100, self.prior in ("mog", "vamp"), "--prior mog or vamp")
        self._fill("pseudo_length", None, self.prior == "vamp", "--prior vamp")
        self._fill("guide_components", 4, self.guide == "mixture", "--guide mixture")
        estimators = _ESTIMATORS.get(self.guide, (None,))
        discrete = "--guide mixture or --prior bernoulli"
        self._fill("estimator", estimators[0], self.guide in _ESTIMATORS, discrete)
        if self.estimator not in estimators:
            raise UserError(f"--guide {self.guide} takes --estimator {' or '.join(estimators)}.")
        self._fill("support", 10, self.estimator == "topk", "--estimator topk")
        self._fill("weak_gain", usual_rate, weak, "--weak")
        if self.min_rate is None:
            self.min_rate = 0.0 if self.free_bits or self.anneal_steps or weak else usual_rate
        if (asked := max(self.min_rate, self.weak_gain or 0)) >= capacity:
            raise UserError(
                f"{self.dimensions} factors hold about {capacity:.1f} nats, not {asked:g}. "
                "Raise --dimensions, or ask for less."
            )

    def measure(self, corpus: Corpus) -> None:
        if self.prior == "vamp" and self.pseudo_length is None:
            self.pseudo_length = round(corpus.tokens / len(corpus), 1)

    def _fill(self, name: str, default: Any, used: bool, needs: str) -> None:
        if getattr(self, name) is None:
            setattr(self, name, default if used else None)
        elif not used:
            raise UserError(f"{flag(name)} goes with {needs}. Add that, or leave it out.")


class LatentSpace(nn.Module):
    """For a model with a latent site "z". Weak generators read the sentence at its site "x"."""

    def __init__(self, settings: SpaceSettings, embedding: Embedding, texts: int = 1) -> None:
        super().__init__()
        self.settings, (vocabulary, width) = settings, embedding.table.shape
        self.texts = texts
        self.posterior = self.new_guide(embedding, texts)
        self.prior_network = self._new_prior(width, texts)
        names = [name for name in _WEAK if settings.weak in (name, "both")]
        self.weak = nn.ModuleDict({n: _WEAK[n](vocabulary, settings.dimensions) for n in names})

    def prior(self) -> TorchDistributionMixin:
        return once(self.prior_network)

    def new_guide(self, embedding: Embedding, texts: int = 1) -> SentenceGuide:
        """One that reads fewer texts predicts the guide's draws, so it is never sparse."""
        settings: Any = self.settings
        shape = settings.dimensions, settings.guide, settings.guide_components or 1
        sparse = _SPARSE.get(settings.estimator) if texts == self.texts else None
        return SentenceGuide(embedding, *shape, texts, sparse, settings.support or 1)

    def elbo(self, *own: Term, rewards: tuple[str, ...] = ("log_p.x",), **options: Any) -> ELBO:
        """The model's `own` terms come first. `rewards` are the parts that depend on z."""
        settings, terms = self.settings, [*own, Annealing("z", self.settings.anneal_steps)]
        for name in self.weak:
            terms.append(Extra(f"without_z.{name}", partial(self._without_latent, name)))
            terms.append(Extra(f"gain.{name}", partial(self._gain, name), weight=0))
        if settings.estimator not in (None, "sampled"):
            terms.append(SumSupport("z", broadcast=settings.feed == "output"))
        if settings.free_bits:
            terms.append(FreeBits("z", settings.free_bits))
        if settings.min_rate:
            terms.append(MinimumRate("z", settings.min_rate))
        terms += [Constraint(n, f"gain.{n}", at_least=settings.weak_gain) for n in self.weak]
        rewards += tuple(f"gain.{name}" for name in self.weak)
        if settings.estimator == "sampled":
            estimator = ScoreFunction if settings.guide == "bernoulli" else SampleComponent
            terms.append(estimator("z", *rewards, self_critic=True))
        return ELBO(*terms, **{"max_plate_nesting": 1} | options)

    def _without_latent(self, name: str, objective: Objective) -> Tensor:
        generator: Any = self.weak[name]
        return generator.without_latent(objective.sites["x"].value)

    def _gain(self, name: str, objective: Objective) -> Tensor:
        """Detached, or the constraint could be met by spoiling the generator that has no z."""
        with_latent = self.weak[name](objective.sites["z"].value, objective.sites["x"].value)
        return with_latent - objective.parts[f"without_z.{name}"].detach()

    def _new_prior(self, width: int, texts: int) -> nn.Module:
        settings: Any = self.settings
        if settings.prior == "vamp":
            # Written back, so that a run that starts from this one keeps the shapes.
            settings.pseudo_length = length = settings.pseudo_length or _USUAL_LENGTH
            guide = self.posterior.given_vectors
            return priors.VampPrior(guide, width, settings.components, length, texts)
        if settings.prior == "mog":
            return priors.LearnedMixture(settings.dimensions, settings.components)
        fixed = {
            "gaussian": priors.StandardNormal,
            "bernoulli": priors.FairBits,
            "hardkuma": priors.HardUniformFactors,
        }
        return fixed[settings.prior](settings.dimensions)
