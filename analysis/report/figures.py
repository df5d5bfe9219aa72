"""The one look of a report's plots. Nothing here touches pyplot or the caller's settings."""

import io
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Drawing = Callable[[], Figure]

INK, MUTED, BAND = "#1b1f24", "#6a737d", "#e8ebee"
# Tol's muted scheme, which colour-blind readers can tell apart.
_COLOURS = (
    "#332288",
    "#cc6677",
    "#117733",
    "#ddaa33",
    "#66aadd",
    "#882255",
    "#44aa99",
    "#999933",
    "#aa4499",
)
ACCENT = _COLOURS[0]
_WIDTH, _LONGEST_NAME = 9.0, 28
_STYLE: dict[str, Any] = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.edgecolor": MUTED,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "text.parse_math": False,  # a name may hold dollar signs
    "svg.fonttype": "none",  # the browser then finds a font for any script
    "svg.hashsalt": "pyromt",
    "pdf.fonttype": 42,
}


def rendered(drawing: Drawing) -> dict[str, bytes]:
    """The figure in each format, by its suffix."""
    with _styled():
        figure, files = drawing(), {}
        for suffix, date in {"svg": "Date", "pdf": "CreationDate"}.items():
            figure.savefig(file := io.BytesIO(), format=suffix, metadata={date: None})
            figure.set_layout_engine("none")  # laying it out is the slow part
            files[suffix] = file.getvalue()
    return files


def panels(count: int, columns: int, height: float, **options: Any) -> tuple[Figure, list[Axes]]:
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = Figure((_WIDTH if count > 1 else 0.6 * _WIDTH, rows * height), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def pen(number: int) -> dict[str, Any]:
    lap, colour = divmod(number, len(_COLOURS))
    return {"color": _COLOURS[colour], "linestyle": ("-", "--", ":", "-.")[lap % 4]}


def legend(figure: Figure, lines: dict[str, Any]) -> None:
    """Beneath the panels, which keep their height."""
    columns = min(len(lines), 5 if max(map(len, lines)) < 17 else 3)
    figure.set_figheight(figure.get_figheight() + 0.2 * math.ceil(len(lines) / columns))
    figure.legend(lines.values(), map(short, lines), loc="outside lower center", ncols=columns)


def plain_log(axis: Any) -> None:
    """Labels a log axis without mathtext."""
    axis.set_major_formatter(lambda value, _: f"{value:,.12f}".rstrip("0").rstrip("."))
    axis.set_minor_formatter("")


def short(name: str) -> str:
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[1 - half :]}"


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield
