"""A picture of one pair's links."""

from pyromt.systems.aligner import Alignment

from .picture import Picture, fonts_for

_INCHES_A_WORD, _LARGEST, _LONGEST_LABEL = 0.28, 30, 30


def heat_map(alignment: Alignment) -> Picture:
    """Link probabilities as shades, with a dot on each chosen link. Source words are rows."""
    rows, columns = alignment.probabilities.shape
    cell = min(_INCHES_A_WORD, _LARGEST / max(rows, columns, 1))
    figure = Picture(cell * columns + 3, cell * rows + 2)
    axes = figure.subplots()
    shades = axes.imshow(alignment.probabilities, cmap="Blues", vmin=0, vmax=1)
    dots = [j for _, j in alignment.links], [i for i, _ in alignment.links]
    axes.scatter(*dots, s=(18 * cell) ** 2, c="white", edgecolors="black", linewidths=2 * cell)
    # A word such as $x$ is not mathematics.
    fonts = fonts_for("".join(alignment.source + alignment.target))
    labels = {"parse_math": False, "fontsize": 34 * cell, "fontfamily": fonts}
    source, target = ([w[:_LONGEST_LABEL] for w in side] for side in alignment[:2])
    axes.set_yticks(range(rows), source, **labels)
    axes.xaxis.tick_top()
    axes.set_xticks(
        range(columns), target, rotation=60, ha="left", rotation_mode="anchor", **labels
    )
    axes.tick_params(length=0)
    figure.colorbar(shades, label="Link probability", shrink=0.8)
    return figure
