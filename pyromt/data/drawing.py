"""A tree as an SVG picture."""

from collections.abc import Sequence
from html import escape
from itertools import accumulate
from unicodedata import east_asian_width

_LETTER, _GAP, _LEVEL = 8, 14, 38  # pixels


def svg(words: Sequence[str], brackets: Sequence[tuple[str, int, int]]) -> str:
    """Words stand on one line, and each label over the middle of its children."""
    sizes = [_size(word) for word in words]
    for label, start, end in brackets:
        if end == start + 1:
            sizes[start] = max(sizes[start], _size(label))
    edges = [0, *accumulate(sizes)]
    nodes = [(word, edges[at] + sizes[at] / 2, 0) for at, word in enumerate(words)]
    # For each word, the highest node so far that starts there.
    highest: list[tuple[str, float, int] | None] = [*nodes]
    lines = []
    for label, start, end in reversed(brackets):
        children = [node for node in highest[start:end] if node]
        x, level = (children[0][1] + children[-1][1]) / 2, 1 + max(each[2] for each in children)
        lines += [
            f"M{x:g} {5 - level * _LEVEL}L{at:g} {-14 - up * _LEVEL}" for _, at, up in children
        ]
        nodes.append((label, x, level))
        highest[start:end] = [nodes[-1], *[None] * (end - start - 1)]
    top = nodes[-1][2] * _LEVEL + 18
    texts = (
        f'<text x="{x:g}" y="{-level * _LEVEL}" font-weight="{700 if level else 400}">'
        f"{escape(''.join(filter(str.isprintable, text)))}</text>"
        for text, x, level in nodes
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{edges[-1]}" height="{top + 8}" '
        f'viewBox="0 {-top} {edges[-1]} {top + 8}" style="background:white" '
        'font-family="monospace" font-size="13" text-anchor="middle">'
        f'<path d="{"".join(lines)}" stroke="gray"/>{"".join(texts)}</svg>'
    )


def _size(text: str) -> int:
    return _GAP + _LETTER * sum(1 + (east_asian_width(each) in "WF") for each in text)
