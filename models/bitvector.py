"""The bit-vector aligner: each target word translates any set of source words.

    a_ji ~ Bernoulli(pi_ji)                                     independently
    y_j  ~ Categorical(softmax(W (b + mean of embedding(x_i) over a_ji = 1)))

    q(a_ji | x, y) = Bernoulli(sigmoid(logit(pi_ji) + score(x, i, y, j)))

Aziz et al. (2020). A word with no bit on is unaligned. Each word's bits are one event in a plate
of words, so they are rewarded by that word alone.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal

import pyro
import torch
import torch.nn.functional as F
from pyro.distributions.torch_distribution import TorchDistributionMixin
from torch import Tensor, nn

from pyromt.data.batch import Batch
from pyromt.data.symbols import EOS
from pyromt.data.vocabulary import Vocabulary
from pyromt.distributions import SoftmaxWord
from pyromt.distributions.links import bits, chance_of_link, few_bits, gates
from pyromt.errors import UserError
from pyromt.infer import ELBO, PPO, Annealing, ScoreFunction, SumSupport, Term
from pyromt.settings import Count, Natural
from pyromt.systems.link_priors import LinkPrior, PriorSettings
from pyromt.systems.pieces import PieceAligner, each_word, importance_sampled
from pyromt.train.run import load

from ..guides.links import LinkScores, Reader

Estimator = Literal["reinforce", "baseline", "self-critic", "ppo", "hardkuma", "topk", "sparsemap"]


@dataclass(kw_only=True)
class LinkSettings(PriorSettings):
    estimator: Estimator = "self-critic"
    """The guide's gradient. Each of the first four adds to the one before. The last two sum
    exactly over a sparse guide."""
    support: Count = 10
    """The most sets of links that `topk` gives a word."""
    combine: Literal["mean", "sum"] = "mean"
    """How the linked words' embeddings are joined."""
    standardise: bool = False
    """Divide rewards by their running standard deviation."""
    ppo_steps: Count = 2
    """PPO's further steps on each draw."""
    anneal_steps: Natural = 0
    """Steps over which the KL's weight rises from 0 to 1."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.estimator != "topk" and self.support != LinkSettings.support:
            raise UserError("--support goes with --estimator topk.")


@dataclass(kw_only=True)
class BitVectorSettings(LinkSettings):
    width: Count = 64
    """Width of embeddings and states."""


class BitVector(PieceAligner):
    Settings = BitVectorSettings
    settings: BitVectorSettings
    training_options: ClassVar[dict[str, Any]] = {
        "vocabulary_size": 4000,
        "learning_rate": 0.03,
        "warmup": 100,
        "validate_every": 1000,
    }
    demo_options: ClassVar[dict[str, Any]] = {"steps": 500}

    def __init__(self, vocabulary: Vocabulary, **options: Any) -> None:
        super().__init__(vocabulary, **options)
        if self.settings.hmm is not None:
            self.parts["hmm"] = load(self.settings.hmm, device="cpu")
        self.link_prior = LinkPrior(self.settings, vocabulary, self.parts.get("hmm"))
        self.family: Any = gates if (estimator := self.settings.estimator) == "hardkuma" else bits
        if estimator in ("topk", "sparsemap"):
            self.family = partial(few_bits, estimator, self.settings.support)
        width = self.build_networks()
        self.unaligned = nn.Parameter(torch.zeros(width))
        self.scores = LinkScores(len(vocabulary), width)

    def model(self, batch: Batch) -> None:
        self.register()
        self.generate("y", batch)

    def generate(self, site: str, batch: Batch) -> None:
        with each_word(batch.last_side):
            a = pyro.sample("a", self.prior(batch.source, batch.last_side))
            pyro.sample(site, self.words(batch.source, a), obs=batch.target)

    def guide(self, batch: Batch) -> None:
        self.register()
        with each_word(batch.pair[1]):
            pyro.sample("a", self.posterior(*batch.pair))

    def elbo(self) -> ELBO:
        return ELBO(*self.link_terms(reward="log_p.y"), max_plate_nesting=2)

    def prior(self, source: Tensor, target: Tensor, scores: Tensor | None = None) -> Any:
        logits = self.link_prior.logits(source, target).to(self.unaligned.dtype)
        return self.family(logits, scores, (source > EOS)[:, None])

    def posterior(self, source: Tensor, target: Tensor) -> Any:
        lexicon = F.embedding(target, self.output) @ self.embed(source).mT
        if self.settings.estimator == "ppo":  # or its further steps would move the model
            lexicon = lexicon.detach()
        return self.prior(source, target, self.scores(*self.read(source, target), lexicon, source))

    def words(self, source: Tensor, a: Tensor) -> TorchDistributionMixin:
        a = a * (source > EOS)[:, None]
        # The floor keeps the mean continuous in gates, as their gradient needs.
        count = a.sum(-1, keepdim=True).clamp(min=1) if self.settings.combine == "mean" else 1
        return SoftmaxWord(self.unaligned + a @ self.embed(source) / count, self.output)

    def link_terms(self, reward: str) -> list[Term]:
        settings = self.settings
        options: Any = {
            "baseline": "none" if settings.estimator == "reinforce" else "running",
            "self_critic": settings.estimator in ("self-critic", "ppo"),
            "standardise": settings.standardise,
        }
        estimator = ScoreFunction("a", reward, **options)
        if settings.estimator in ("topk", "sparsemap"):
            estimator = SumSupport("a", broadcast=True)
        if settings.estimator == "ppo":
            estimator = PPO("a", reward, extra_steps=settings.ppo_steps, **options)
        return [Annealing("a", settings.anneal_steps), estimator]

    def build_networks(self) -> int:
        """Makes `embed`, `output` and what `read` uses, and returns their width."""
        size, width = len(self.vocabulary), self.settings.width
        self.embed: Any = nn.Embedding(size, width)
        self.output = nn.Parameter(torch.randn(size, width) / width)
        self.read_source, self.read_target = Reader(size, width), Reader(size, width)
        return width

    def read(self, source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        return self.read_source(source), self.read_target(target)

    def link_probabilities(self, batch: Batch) -> Tensor:
        return chance_of_link(self.posterior(*batch.pair))

    def log_likelihoods(self, batch: Batch, samples: int) -> Tensor:
        return importance_sampled(self, batch, samples)
