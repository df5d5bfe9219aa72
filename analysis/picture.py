"""What the plots of users' text share: fonts for its letters, and showing in a notebook."""

from io import BytesIO

from matplotlib import font_manager
from matplotlib.figure import Figure

from pyromt.messages import log


class Picture(Figure):
    """A notebook shows a plain Figure only once pyplot has drawn something."""

    def __init__(self, width: float, height: float) -> None:
        super().__init__((width, height), dpi=150, layout="compressed")

    def _repr_png_(self) -> bytes:
        self.savefig(png := BytesIO(), format="png")
        return png.getvalue()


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
