"""A recurrent neural network grammar, with a parser as its guide, on trees and plain text.

    a_i ~ p(a_i | a_<i)           OPEN(X), GEN(word) or REDUCE, until the root closes
    t = (a_1, a_2, ...)           x = the words of t

    with a tree:   log p(t) + alpha log q(t | x)
    without one:   E_q log p(t) + H(q(t | x))

Dyer et al. (2016), with the CRF guide and the semi-supervised objective of van Stigt (2019).
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import pyro
from pyro import poutine
from torch import Tensor

from pyromt.data.batch import Batch
from pyromt.data.tree_vocabulary import TreeVocabulary
from pyromt.distributions.derivations import Generated, Yield
from pyromt.errors import UserError
from pyromt.infer import ELBO, Entropy, ScoreFunction, SumSupport
from pyromt.nn.grammar import Grammar
from pyromt.nn.sharing import once
from pyromt.settings import Count, Share, Weight
from pyromt.systems.grammars import TreeGenerator
from pyromt.systems.parsing import TreeSystem, plain_text
from pyromt.systems.system import System

from ..guides.trees import Guide, SpanParser, StackSettings, TransitionParser


@dataclass(kw_only=True)
class RNNGSettings(StackSettings):
    guide: Guide = "crf"
    """The parser: a span CRF, or the discriminative RNNG."""
    grammar_width: Count = 128
    """Of the generative model's vectors and LSTMs."""
    grammar_dropout: Share = 0.3
    """In the generative model."""
    parser_weight: Weight = 100.0
    """alpha, which holds the guide to the treebank. 0 freezes a guide that --start gave."""
    estimator: Literal["self-critic", "others", "topk", "sparsemap"] = "self-critic"
    """The guide's gradient on plain text: REINFORCE against its best tree or against a sentence's
    other draws, or an exact sum over a sparse CRF."""
    draws: Count = 1
    """Trees drawn for each sentence of plain text, by the first two."""
    support: Count = 10
    """The most trees that the last two sum over."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.estimator == "others" and self.draws < 2:
            raise UserError("--estimator others needs --draws of 2 or more.")
        if not self.sparse and self.support != type(self).support:
            raise UserError("--support goes with --estimator topk or sparsemap.")
        if self.sparse and (self.guide != "crf" or self.draws > 1):
            raise UserError(f"--estimator {self.estimator} needs --guide crf, and no --draws.")

    @property
    def sparse(self) -> bool:
        return self.estimator in ("topk", "sparsemap")


class RNNG(TreeGenerator):
    Settings = RNNGSettings
    settings: RNNGSettings
    demo_options = TreeSystem.demo_options | {"grammar_width": 32}

    def __init__(self, vocabulary: TreeVocabulary, **options: Any) -> None:
        super().__init__(vocabulary, **options)
        settings = self.settings
        self.grammar = Grammar(
            len(vocabulary),
            len(vocabulary.labels),
            settings.grammar_width,
            settings.stack_layers,
            settings.grammar_dropout,
            settings.composition,
        )
        parser = SpanParser if settings.guide == "crf" else TransitionParser
        self.parser = parser(vocabulary, settings).requires_grad_(settings.parser_weight > 0)

    def model(self, batch: Batch) -> None:
        self.register()
        if batch.target is not None:
            with pyro.plate("treebank", len(batch)):
                pyro.sample("y", self.prior(), obs=batch.target)
                if alpha := self.settings.parser_weight:
                    with poutine.scale(scale=alpha):
                        pyro.sample("parse", once(self.parser, batch.source), obs=batch.target)
        if (text := plain_text(batch)) is not None:
            with self._draws(text):
                t = pyro.sample("t", self.prior())
                pyro.sample("x", Yield(t), obs=text[..., 0])

    def guide(self, batch: Batch) -> None:
        self.register()
        if (text := plain_text(batch)) is not None:
            trees, settings = self.parser(text, noisy=False), self.settings
            if settings.sparse:
                trees = trees.sparse(settings.estimator, settings.support)
            with self._draws(text):
                pyro.sample("t", trees)

    def elbo(self) -> ELBO:
        if self.settings.sparse:
            return ELBO(SumSupport("t", broadcast=True), max_plate_nesting=2)
        critic = self.settings.estimator == "self-critic" and self.settings.parser_weight > 0
        baseline = "none" if critic else "others"
        return ELBO(
            Entropy("t"),
            ScoreFunction("t", "log_p.t", "log_q.t", baseline=baseline, self_critic=critic),
        )

    def prior(self) -> Generated:
        return Generated(self.grammar)

    @classmethod
    def inherited(cls, start: System) -> dict[str, Any]:
        """A parser's run can start the guide."""
        if isinstance(start, TreeSystem) and not isinstance(start, TreeGenerator):
            return {**vars(start.settings), "guide": start.parser.kind}
        return super().inherited(start)

    @contextmanager
    def _draws(self, text: Tensor) -> Iterator[None]:
        with (
            pyro.plate("sentences", len(text), dim=-2),
            pyro.plate("draws", self.settings.draws, dim=-1),
            poutine.scale(scale=1 / self.settings.draws),
        ):
            yield
