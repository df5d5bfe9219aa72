"""A picture of which sentences a passage's sentences attend to."""

from collections.abc import Sequence

import numpy as np

from .picture import Picture, fonts_for

_INCHES_A_SENTENCE, _LONGEST_LABEL = 0.35, 48


def attention_map(shares: np.ndarray, passage: Sequence[str]) -> Picture:
    """Draws `DocGlobal.attention(passage)`. Each row is a sentence's attention, and sums to 1."""
    size, numbers = _INCHES_A_SENTENCE * len(passage), range(1, len(passage) + 1)
    figure = Picture(size + 5.5, size + 1.5)
    axes = figure.subplots()
    shades = axes.imshow(shares, cmap="Blues", vmin=0)
    labels = [f"{_shortened(text)}  {n}" for n, text in zip(numbers, passage, strict=True)]
    fonts = fonts_for("".join(labels))
    # A sentence with two prices in it is not mathematics.
    axes.set_yticks(range(len(passage)), labels, parse_math=False, fontfamily=fonts)
    axes.set_xticks(range(len(passage)), map(str, numbers))
    axes.set_xlabel("Sentence attended to")
    axes.tick_params(length=0)
    figure.colorbar(shades, label="Share of attention")
    return figure


def _shortened(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…"
