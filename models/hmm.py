"""Two HMM aligners, one in each direction, trained to agree.

    t(. | word)     ~ Dirichlet, which favours words of like spelling
    jump(. | word)  ~ Dirichlet, which favours short steps forwards
    a_j             ~ NULL, or jump(a_j - a_prev | x[a_prev])
    y_j             ~ t(y_j | x[a_j])                     and the same with x and y swapped

Vogel et al. (1996), with He's (2007) word-dependent jumps. The alignments are summed out inside
`AlignmentHMM`, and the guide is a point mass. With `elbo()` this trains under any SVI loop.
`own_update` gives natural-gradient steps, and agreement (Liang et al. 2006), which is the
gradient of no ELBO.
"""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
import pyro
from pyro import poutine
from torch import Tensor, nn

from pyromt.data.batch import Batch
from pyromt.data.lexicon import Lexicon
from pyromt.data.pairs import MAX_WORDS
from pyromt.distributions.alignment import AlignmentHMM
from pyromt.distributions.chain import BUCKETS, REACH
from pyromt.distributions.direction import Direction
from pyromt.distributions.translations import TranslationTable
from pyromt.infer.agreement import Agreement
from pyromt.infer.natural import NaturalGradient
from pyromt.settings import Allowed, Count, Positive, Probability, Weight
from pyromt.systems.counting import CountingAligner
from pyromt.systems.system import SystemSettings

from ..guides.counts import Shares


@dataclass(kw_only=True)
class HMMSettings(SystemSettings):
    agreement: bool = True
    """Count a link by the product of its posteriors in the two directions."""
    epochs: Positive | None = None
    """By default 4; more for a few lines, and as few as 1.5 for millions of words."""
    batches: Count = 12
    """The fewest steps in an epoch."""
    step_size: Positive = 3.5
    """Of the natural gradient. At 1, a batch replaces its own share of the counts."""
    unordered: Weight = 0.25
    """The share of the epochs that ignores word order, as IBM-1 does."""
    null: Probability = 0.1
    """The probability that a word translates nothing."""
    pair_prior: Probability = 1e-6
    """The pseudo-count of a pair of words."""
    spelling: Annotated[float, Allowed("from 0 to 20", lambda x: 0 <= x <= 20)] = 13.0
    """Like spellings multiply that by up to exp(spelling)."""
    any_prior: Probability = 0.1
    """The pseudo-count with which a word translates to any word, by frequency."""
    jump_prior: Positive = 8.0
    """The pseudo-counts of a word's jumps, together."""
    max_length: Count = MAX_WORDS + 1
    """Training drops a pair with a side of this many words."""


class HMM(CountingAligner):
    Settings = HMMSettings
    settings: HMMSettings
    threshold = 0.51  # so that one direction alone is never enough
    training_options: ClassVar[dict[str, Any]] = {
        "batch_tokens": 2**20,
        "average": 0.0,
        "device": "cpu",
        "log_every": 8,
    }
    unused_options = (
        "accumulate",
        "vocabulary_size",
        "learning_rate",
        "warmup",
        "weight_decay",
        "clip_norm",
        "start",
    )

    def __init__(self, vocabulary: Lexicon, **options: Any) -> None:
        super().__init__(vocabulary, **options)
        settings = self.settings
        self.spelling, self.mixed_batches = settings.spelling, settings.batches
        self.epochs = settings.epochs or _usual_epochs(vocabulary.tokens)
        pairs = settings.pair_prior * np.exp(settings.spelling * vocabulary.similarities)
        # Among a handful of words, so small a start would not grow in time.
        pairs = pairs.clip(min=1 / len(vocabulary) ** 2)
        jumps = np.tile(settings.jump_prior * _usual_jumps(), len(vocabulary))
        jump_rows = np.arange(len(jumps), dtype=np.int32) // BUCKETS
        self.tables = {"y": TranslationTable(vocabulary), "x": TranslationTable(vocabulary, True)}
        self.shares: Any = nn.ModuleDict()
        for side, table in self.tables.items():
            self.shares[f"{side}_t"] = Shares(table.laid_out(pairs, settings.any_prior), table.rows)
            self.shares[f"{side}_jump"] = Shares(jumps, jump_rows)

    def model(self, batch: Batch) -> None:
        with self._share_of_corpus(batch):
            drawn = {name: pyro.sample(name, each.prior()) for name, each in self.shares.items()}
        x, like = batch.source, batch.last_side
        with pyro.plate("pairs", len(batch)):
            y = pyro.sample(
                "y", AlignmentHMM(self._direction("y", drawn), x, like), obs=batch.target
            )
            pyro.sample("x", AlignmentHMM(self._direction("x", drawn), y, x), obs=x)

    def guide(self, batch: Batch) -> None:
        self.register()
        with self._share_of_corpus(batch):
            for name, each in self.shares.items():
                pyro.sample(name, each.posterior())

    def own_update(self) -> tuple[Agreement, NaturalGradient]:
        settings = self.settings
        loss = Agreement(
            {name: each.log_counts for name, each in self.shares.items()},
            settings.step_size,
            agree=settings.agreement,
            unordered_epochs=settings.unordered * (self.epochs or 0),
        )
        return loss, NaturalGradient()

    def directions(self) -> list[Direction]:
        fitted = {name: each() for name, each in self.shares.items()}
        return [self._direction(side, fitted) for side in "yx"]

    def _direction(self, side: str, values: dict[str, Tensor]) -> Direction:
        t, jump = values[f"{side}_t"], values[f"{side}_jump"]
        return Direction(self.tables[side], t, jump, self.settings.null)

    def _share_of_corpus(self, batch: Batch) -> Any:
        """Scales the priors, so that an epoch's objectives add up to the log-posterior."""
        return poutine.scale(scale=min(1.0, batch.tokens / self.vocabulary.tokens))


def _usual_epochs(tokens: int) -> float:
    return round(float(np.interp(np.log10(tokens), [1, 3.5, 5.4, 6.7], [20, 4, 4, 1.5])), 1)


def _usual_jumps() -> np.ndarray:
    """Falls away on both sides of one step forwards. An outer bucket stands for many positions."""
    near = 0.65 ** np.abs(np.arange(-REACH, REACH + 1) - 1)
    jumps = np.append(near, 3 * near[[0, -1]])
    return (jumps / jumps.sum()).astype(np.float32)
