"""A report's folder: its page, its summary, its figures and its ArviZ objects."""

import base64
import json
from collections.abc import Mapping
from pathlib import Path

import jinja2

from ..criticism import Comparison
from .figures import Drawing, rendered
from .findings import TITLES
from .summary import Summary


def write(
    folder: Path, summary: Summary, drawings: Mapping[str, Drawing], comparison: Comparison | None
) -> Path:
    figures = {name: rendered(drawing) for name, drawing in drawings.items()}
    images = {name: base64.b64encode(files["svg"]).decode() for name, files in figures.items()}
    source = Path(__file__).with_suffix(".html").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    page = template.render(summary, images=images, titles=TITLES)

    for statistic, fit in comparison.fits.items() if comparison else ():
        fit.save(folder / f"{statistic}.nc")
    (folder / "figures").mkdir()
    for name, files in figures.items():
        for suffix, content in files.items():
            (folder / "figures" / f"{name}.{suffix}").write_bytes(content)
    (folder / "summary.json").write_text(json.dumps(summary, indent=1, ensure_ascii=False), "utf-8")
    (folder / "index.html").write_text(page, "utf-8")
    return folder / "index.html"
