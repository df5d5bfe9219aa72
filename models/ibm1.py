"""Neural IBM-1: each target word translates one source word, or none.

    a_j ~ Uniform(source positions and NULL)
    y_j ~ Categorical(softmax(MLP(embedding(x[a_j]))))

Brown et al. (1993), with the lexicon of Aziz et al. (2020). There is no guide: Pyro enumerates
each a_j, so the objective is log p(y | x) itself. The source's EOS serves as NULL.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import pyro
import torch
from pyro.distributions import Categorical
from torch import Tensor, nn

from pyromt.data.batch import Batch
from pyromt.data.symbols import PAD
from pyromt.data.vocabulary import Vocabulary
from pyromt.distributions import TableWord
from pyromt.infer import EnumELBO
from pyromt.nn.attention import as_bias
from pyromt.nn.softmax import word_logits
from pyromt.settings import Count
from pyromt.systems.pieces import PieceAligner, each_word
from pyromt.systems.system import SystemSettings


@dataclass(kw_only=True)
class IBM1Settings(SystemSettings):
    width: Count = 64
    """Width of the embeddings and of the hidden layer."""


class IBM1(PieceAligner):
    Settings = IBM1Settings
    settings: IBM1Settings
    methods = ("forward", "threshold")
    pooling = ("sum", "mean")  # each target word keeps one distribution over source words
    training_options: ClassVar[dict[str, Any]] = {
        "vocabulary_size": 16000,
        "batch_tokens": 8192,
        "learning_rate": 0.02,
        "warmup": 100,
    }
    demo_options: ClassVar[dict[str, Any]] = {"steps": 300}

    def __init__(self, vocabulary: Vocabulary, **options: Any) -> None:
        super().__init__(vocabulary, **options)
        size, width = len(vocabulary), self.settings.width
        self.lexicon = nn.Sequential(nn.Embedding(size, width), nn.Linear(width, width), nn.ReLU())
        self.output = nn.Parameter(torch.randn(size, width) / width)

    def model(self, batch: Batch) -> None:
        self.register()
        table, rows = self.translations(batch.source)
        uniform = Categorical(logits=as_bias(batch.source != PAD, table.dtype)[:, None])
        sentence = torch.arange(len(batch), device=rows.device)[:, None]
        with each_word(batch.last_side):
            a = pyro.sample("a", uniform, infer={"enumerate": "parallel"})
            pyro.sample("y", TableWord(table, rows[sentence, a]), obs=batch.target)

    def elbo(self) -> EnumELBO:
        return EnumELBO(max_plate_nesting=2)

    def translations(self, source: Tensor) -> tuple[Tensor, Tensor]:
        """log t(y | x), once for each distinct source word, and each position's row in it."""
        distinct, rows = source.unique(return_inverse=True)
        return word_logits(self.lexicon(distinct), self.output).log_softmax(-1), rows

    def link_probabilities(self, batch: Batch) -> Tensor:
        return self._log_joint(batch).softmax(-1)

    def log_likelihoods(self, batch: Batch, samples: int) -> Tensor:
        return self._log_joint(batch).logsumexp(-1)

    def _log_joint(self, batch: Batch) -> Tensor:
        """log p(a_j = i, y_j | x), as [B, N, M]."""
        source, target = batch.pair
        table, rows = self.translations(source)
        log_prior = as_bias(source != PAD, table.dtype).log_softmax(-1)
        return log_prior[:, None] + TableWord(table, rows[:, None]).log_prob(target[..., None])
