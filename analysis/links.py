"""A picture of one pair's links."""

from matplotlib import font_manager
from matplotlib.figure import Figure

from pyromt.messages import log
from pyromt.systems.aligner import Alignment

_INCHES_A_WORD, _LARGEST, _LONGEST_LABEL = 0.28, 30, 30


def heat_map(alignment: Alignment) -> Figure:
    """Link probabilities as shades, with a dot on each chosen link. Source words are rows."""
    rows, columns = alignment.probabilities.shape
    cell = min(_INCHES_A_WORD, _LARGEST / max(rows, columns, 1))
    figure = Figure(figsize=(cell * columns + 3, cell * rows + 2), dpi=150, layout="compressed")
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


def fonts_for(text: str) -> list[str]:
    """The usual font, then installed ones that have the letters which it lacks."""
    missing, families = {*map(ord, text)}, []
    installed = font_manager.fontManager.ttflist
    for font in sorted(installed, key=lambda font: (font.name != "DejaVu Sans", font.name)):
        if missing and not font.name.startswith("Last Resort"):
            letters = missing & font_manager.get_font(font.fname).get_charmap().keys()
            families += [font.name] * bool(letters)
            missing -= letters
    if missing:
        log.warning(f"No installed font has {chr(min(missing))!r}. Install one, such as Noto Sans.")
    return families or ["DejaVu Sans"]
