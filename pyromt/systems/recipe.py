"""Settings that the Transformer systems share."""

from dataclasses import dataclass
from typing import Any, Literal

from pyromt.errors import UserError
from pyromt.nn.transformer import Network, Shape
from pyromt.settings import Count, Natural, Positive, Share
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
    "steps": 1500,
    "batch_tokens": 1024,
    "learning_rate": 3e-3,
    "warmup": 200,
    "validate_every": 1500,
}


@dataclass(kw_only=True)
class TransformerSettings(SystemSettings):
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
    label_smoothing: Share = 0.1
    """Helps beam search and harms sampling: use 0 for a model that you will sample from."""

    def __post_init__(self) -> None:
        super().__post_init__()
        # Filled in, so that a saved run does not depend on what a preset means later.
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
