"""What the training loop and the commands ask of every system."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

import pyro
import torch
from torch import nn

from pyromt import settings
from pyromt.data.batch import Batch
from pyromt.data.corpus import MAX_LENGTH, Corpus
from pyromt.data.text import File, read_aligned
from pyromt.data.vocabulary import DEFAULT_SIZE, Vocabulary
from pyromt.errors import UserError
from pyromt.infer import ELBO, Loss
from pyromt.nn.layers import Embedding
from pyromt.settings import Count, Precision
from pyromt.train.options import Data

Metrics = dict[str, Any]


@dataclass(kw_only=True)
class SystemSettings(settings.Settings):
    max_length: Count = MAX_LENGTH
    """Pieces a sentence. Training drops longer ones, and translation takes them in parts."""

    def measure(self, corpus: Corpus) -> None:
        """Fills in any setting whose default depends on the training text."""


class System(nn.Module):
    """A Pyro model and guide, with their networks and their objective.

    Build one from a vocabulary and any of its settings: `MICVAE(vocabulary, dropout=0.2)`.
    """

    vocabulary: Vocabulary

    Settings: ClassVar[type[SystemSettings]] = SystemSettings
    Vocabulary: ClassVar[Any] = Vocabulary
    sides: ClassVar[tuple[str, ...]] = ("SOURCE", "TARGET")
    """The aligned files that it trains on."""
    learns_from_monolingual: ClassVar[bool] = False
    reads_documents: ClassVar[bool] = False
    criterion: ClassVar[tuple[str, int]] = ("nll", -1)
    """The validation metric that picks the best weights, and 1 if more is better or -1 if less."""
    training_options: ClassVar[dict[str, Any]] = {}
    """Settings of training whose defaults differ for this system."""
    demo_options: ClassVar[dict[str, Any]] = {}
    """Settings, of the system or of training, that replace the defaults on the demo corpus."""
    unused_options: ClassVar[tuple[str, ...]] = ()
    """Settings of training that mean nothing to it, and are refused."""
    epochs: float | None = None
    """Where training stops if it is given no budget."""
    mixed_batches = 0
    """If not 0, an epoch has at least this many batches, which mix sentences of all lengths."""

    def __init__(self, vocabulary: Any, **options: Any) -> None:
        super().__init__()
        if not isinstance(vocabulary, self.Vocabulary):
            name = type(self).__name__
            raise UserError(f"{name} is built from `{name}.prepare(corpus).vocabulary`.")
        self.vocabulary = vocabulary
        self.settings = self.Settings.of(options)
        self.parts: dict[str, System] = {}
        """Fitted systems that it uses, under the settings that name their runs. They are saved."""

    @classmethod
    def corpora(cls, data: Data) -> tuple[Corpus, Corpus]:
        """The training and validation text that `fit`'s settings name."""
        cls.check_files(data)
        if not data.train:
            return Corpus.demo("train", len(cls.sides)), Corpus.demo("valid", len(cls.sides))
        unpaired = {"source_text": data.source_text, "target_text": data.target_text}
        corpus = Corpus.read(*data.train, **unpaired, encoding=data.encoding)
        valid = (
            Corpus.read(*data.valid, encoding=data.encoding) if data.valid else corpus.hold_out()
        )
        return corpus, valid

    @classmethod
    def check_files(cls, data: Data) -> None:
        for option, files in (("--train", data.train), ("--valid", data.valid)):
            if files and len(files) != len(cls.sides):
                wanted = f"{option} {' '.join(cls.sides)}"
                raise UserError(f"{cls.__name__} takes {wanted}, not {len(files)} file(s).")

    @classmethod
    def prepare(
        cls, corpus: Corpus, vocabulary: Any = DEFAULT_SIZE, max_length: int = MAX_LENGTH
    ) -> Corpus:
        """Encodes a corpus in place as this system needs it, with a vocabulary or up to a size."""
        return corpus.encode(vocabulary, max_length)

    @classmethod
    def inherited(cls, start: System) -> dict[str, Any]:
        """The settings under which it can begin from the weights of `start`."""
        if type(start) is not cls:
            raise UserError(f"{cls.__name__} cannot --start from a run of {type(start).__name__}.")
        return {**vars(start.settings)}

    def study(self, corpus: Corpus) -> None:
        """Learns whatever is not learned by SVI. `fit` calls it before the first step."""

    def model(self, batch: Batch) -> None:
        raise NotImplementedError

    def guide(self, batch: Batch) -> None:
        """Empty, for a model with no latent variable."""

    def elbo(self) -> Loss:
        return ELBO()

    def own_update(self) -> tuple[Loss, Any] | None:
        """A loss and a `PyroOptim` for `fit` to step with, in place of `elbo()` and AdamW."""
        return None

    def evaluate(self, *sides: Sequence[str], **options: Any) -> Metrics:
        raise NotImplementedError

    def evaluate_files(self, *files: File, encoding: str = "utf-8", **options: Any) -> Metrics:
        return self.evaluate(*read_aligned(files, encoding), **options)

    def score_files(self, *files: File, encoding: str = "utf-8", **options: Any) -> list[float]:
        if len(files) != len(self.sides):
            name, sides = type(self).__name__, " ".join(self.sides)
            raise UserError(f"{name} scores {sides}: a file for each.")
        self._refuse(options.keys() - {"samples", *["documents"] * self.reads_documents})
        return self.score(*read_aligned(files, encoding), **options)  # type: ignore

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

    def _refuse(self, options: Iterable[str]) -> None:
        for name in sorted(options):
            raise UserError(f"{type(self).__name__} has no use for {settings.flag(name)}.")

    def _embeddings(self) -> list[Embedding]:
        return [module for module in self.modules() if isinstance(module, Embedding)]
