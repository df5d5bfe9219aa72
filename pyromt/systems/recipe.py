"""Settings that systems on the same network share."""

from collections.abc import Sized
from dataclasses import dataclass
from typing import Any, Literal

from pyromt.errors import UserError
from pyromt.infer import LabelSmoothing, SoftmaxConstraint, Term
from pyromt.infer.softmaxes import Distance
from pyromt.nn.attentional import AttentionalRNN
from pyromt.nn.language import LanguageNetwork
from pyromt.nn.layers import Embedding
from pyromt.nn.transformer import Network, Shape
from pyromt.settings import Count, Natural, Positive, Share, flag
from pyromt.systems.system import SystemSettings

SIZES = {
    "tiny": Shape(layers=2, width=96, feed_forward=192, heads=4),
    "compact": Shape(layers=3, width=128, feed_forward=512, heads=4),
    "small": Shape(layers=4, width=256, feed_forward=1024, heads=4),
    "base": Shape(layers=6, width=512, feed_forward=2048, heads=8),
}

# The demo grammar is small and has no noise, so a tiny network needs no regularising.
DEMO_OPTIONS: dict[str, Any] = {
    "size": "tiny",
    "dropout": 0.05,
    "word_dropout": 0.0,
    "steps": 1000,
    "batch_tokens": 1024,
    "learning_rate": 3e-3,
    "warmup": 200,
    "validate_every": 1000,
}
RNN_DEMO = {name: DEMO_OPTIONS[name] for name in DEMO_OPTIONS.keys() - {"size"}} | {"width": 96}
LANGUAGE_TRAINING: dict[str, Any] = {
    "vocabulary_size": 4000,
    "batch_tokens": 1024,
    "learning_rate": 6e-3,
    "warmup": 100,
    "validate_every": 1000,
}


@dataclass(kw_only=True)
class SmoothingSettings(SystemSettings):
    label_smoothing: Share | None = None
    """Helps beam search and harms sampling: use 0 for a model that you will sample from. By
    default 0.1, or 0 under --softmax-constraint."""
    softmax_constraint: Distance | None = None
    """Instead, keep each batch's softmaxes near a Dirichlet over the training text's words."""
    softmax_slack: Positive = 0.8
    """The constraint's bound, as a share of the distance reached without it."""
    softmax_free_steps: Count = 500
    """Steps without the constraint, which measure that distance."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.label_smoothing is None:
            self.label_smoothing = 0.0 if self.softmax_constraint else 0.1
        for name in ("softmax_slack", "softmax_free_steps"):
            if not self.softmax_constraint and getattr(self, name) != getattr(type(self), name):
                raise UserError(f"{flag(name)} goes with --softmax-constraint.")

    def smoothing(self, site: str, vocabulary: Sized) -> list[Term]:
        terms: list[Term] = [LabelSmoothing(site, self.label_smoothing or 0.0)]
        if self.softmax_constraint:
            how = self.softmax_constraint, self.softmax_slack, self.softmax_free_steps
            terms.append(SoftmaxConstraint(site, len(vocabulary), *how))
        return terms


@dataclass(kw_only=True)
class TransformerSettings(SmoothingSettings):
    size: Literal["tiny", "compact", "small", "base"] = "compact"
    """Layers x width: tiny 2 x 96, compact 3 x 128, and the paper's small 4 x 256, base 6 x 512."""
    layers: Count | None = None
    """Layers in each of the encoder and the decoder. This and the next three override --size."""
    width: Count | None = None
    """Width of embeddings and states."""
    feed_forward: Count | None = None
    """Inner width of the feed-forward layers."""
    heads: Count | None = None
    """Attention heads."""
    dropout: Share = 0.2
    """Dropout on embeddings and on each sublayer's output."""
    word_dropout: Share = 0.1
    """Share of the decoder's input words replaced by UNK. The paper uses 0.4."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._fill_shape()

    def _fill_shape(self) -> None:
        """So that a saved run does not depend on what a preset means later."""
        for name, value in SIZES[self.size]._asdict().items():
            if getattr(self, name) is None:
                setattr(self, name, value)
        if self.shape.width % self.shape.heads:
            raise UserError(f"--width {self.width} must be a multiple of --heads {self.heads}.")

    @property
    def shape(self) -> Shape:
        return Shape(*(getattr(self, name) for name in Shape._fields))

    def network(self, vocabulary: int) -> Network:
        return Network(vocabulary, self.shape, self.dropout, self.word_dropout)


@dataclass(kw_only=True)
class LatentSettings(TransformerSettings):
    anneal_steps: Natural = 1000
    """Steps over which the KL's weight rises from 0 to 1."""
    monolingual_weight: Positive = 1.0
    """Weight of the term for --source-text and --target-text."""


@dataclass(kw_only=True)
class RecurrentSettings(SystemSettings):
    layers: Count = 1
    """LSTM layers."""
    width: Count = 256
    """Width of embeddings and states."""
    dropout: Share = 0.2
    """Dropout on embeddings and on each layer's output."""
    word_dropout: Share = 0.0
    """Share of the decoder's input words replaced by UNK."""


@dataclass(kw_only=True)
class LanguageSettings(RecurrentSettings):
    def network(self, vocabulary: int) -> LanguageNetwork:
        embedding = Embedding(vocabulary, self.width)
        return LanguageNetwork(embedding, self.layers, self.dropout, self.word_dropout)


@dataclass(kw_only=True)
class RNNSettings(RecurrentSettings, SmoothingSettings):
    word_dropout: Share = TransformerSettings.word_dropout
    """Share of the decoder's input words replaced by UNK."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.width % 2:
            raise UserError(f"--width {self.width} must be even: each direction has half of it.")

    def network(self, vocabulary: int) -> AttentionalRNN:
        return AttentionalRNN(vocabulary, self.layers, self.width, self.dropout, self.word_dropout)


@dataclass(kw_only=True)
class EitherSettings(TransformerSettings):
    architecture: Literal["transformer", "rnn"] = "transformer"
    """The translator. The RNN has one layer of width 256 by default, whatever --size says."""

    def either_network(self, vocabulary: int) -> Network | AttentionalRNN:
        return (self._rnn() if self.architecture == "rnn" else self).network(vocabulary)

    def _fill_shape(self) -> None:
        if self.architecture == "transformer":
            return super()._fill_shape()
        if self.heads or self.feed_forward:
            raise UserError("--heads and --feed-forward belong to the Transformer. Leave them out.")
        self.layers, self.width = self._rnn().layers, self._rnn().width

    def _rnn(self) -> RNNSettings:
        given = {name: getattr(self, name) for name in RNNSettings.names()}
        return RNNSettings(**{name: value for name, value in given.items() if value is not None})
