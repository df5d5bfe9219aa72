"""What the training loop and the commands ask of every system."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

import pyro
import torch
from torch import nn

from pyromt import settings
from pyromt.data.batch import Batch
from pyromt.data.corpus import MAX_LENGTH
from pyromt.data.vocabulary import Vocabulary
from pyromt.errors import UserError
from pyromt.infer import ELBO
from pyromt.nn.layers import Embedding
from pyromt.settings import Count, Precision

Metrics = dict[str, Any]


@dataclass(kw_only=True)
class SystemSettings(settings.Settings):
    max_length: Count = MAX_LENGTH
    """Pieces a sentence. Training drops longer ones, and translation takes them in parts."""


class System(nn.Module):
    """A Pyro model and guide, with their networks and their objective.

    Build one from a vocabulary and any of its settings: `MICVAE(vocabulary, dropout=0.2)`.
    """

    Settings: ClassVar[type[SystemSettings]] = SystemSettings
    sides: ClassVar[tuple[str, ...]] = ("SOURCE", "TARGET")
    """The aligned files that it trains on."""
    learns_from_monolingual: ClassVar[bool] = False
    criterion: ClassVar[tuple[str, int]] = ("nll", -1)
    """The validation metric that picks the best weights, and 1 if more is better or -1 if less."""
    demo_options: ClassVar[dict[str, Any]] = {}
    """Settings, of the system or of training, that replace the defaults on the demo corpus."""

    def __init__(self, vocabulary: Vocabulary, **options: Any) -> None:
        super().__init__()
        if not isinstance(vocabulary, Vocabulary):
            raise UserError(f"{type(self).__name__} is built from `corpus.vocabulary`.")
        self.vocabulary = vocabulary
        self.settings = self.Settings.of(options)

    def model(self, batch: Batch) -> None:
        raise NotImplementedError

    def guide(self, batch: Batch) -> None:
        """Empty, for a model with no latent variable."""

    def elbo(self) -> ELBO:
        return ELBO()

    def evaluate(self, *sides: Sequence[str], **options: Any) -> Metrics:
        raise NotImplementedError

    def validate(self, *sides: Sequence[str]) -> Metrics:
        """`evaluate`, at a cost that suits the middle of training."""
        return self.evaluate(*sides)

    def diagnose(self, metrics: Metrics) -> list[str]:
        """What the metrics say has gone wrong, each with a remedy."""
        return []

    def register(self) -> None:
        """Hands this instance's parameters to Pyro. The model and the guide each start with it.

        `pyro.module` would keep the first instance's tensors, and a second would never train.
        """
        store, prefix = pyro.get_param_store(), type(self).__name__
        for name, parameter in self.named_parameters(prefix):
            if parameter.requires_grad:
                if name in store and store[name] is not parameter:
                    del store[name]
                pyro.param(name, parameter)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def precision(self) -> Precision:
        """The number format of the networks. Distributions always work in float32."""
        embeddings = self._embeddings()
        return embeddings[0].precision if embeddings else "auto"

    @precision.setter
    def precision(self, precision: Precision) -> None:
        settings.check("precision", precision, Precision)
        for embedding in self._embeddings():
            embedding.precision = precision

    @contextmanager
    def predicting(self, precision: Precision | None = None) -> Iterator[None]:
        """No dropout, gradients or validation inside; everything as it was afterwards."""
        was_training, former = self.training, self.precision
        self.eval()
        self.precision = precision or former
        try:
            with torch.no_grad(), pyro.validation_enabled(False):
                yield
        finally:
            self.train(was_training)
            self.precision = former

    def _embeddings(self) -> list[Embedding]:
        return [module for module in self.modules() if isinstance(module, Embedding)]
