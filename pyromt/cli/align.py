"""Commands for word links."""

import gc
import warnings
from dataclasses import asdict, dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

from pyromt.cli.flags import parse
from pyromt.cli.results import print_metrics
from pyromt.data.pairs import MAX_WORDS, read_pairs, words_of
from pyromt.decode.options import Linking
from pyromt.errors import UserError
from pyromt.metrics.alignment import GoldLayout, aer

_PICTURES = (".png", ".pdf", ".svg")


@dataclass(kw_only=True)
class Align:
    """Link the words of tokenised sentence pairs. With no --run, it first learns from them."""

    files: Positional[Annotated[tuple[str, ...], arg(metavar="SOURCE [TARGET]")]] = ("-",)
    """Two files, or one with ||| or a tab between the sides. By default stdin."""
    out: str | None = None
    """Save the aligner in this new folder."""
    run: str | None = None
    """Use this saved aligner."""
    model: str | None = None
    """The model's file, for a run of your own model."""
    linking: Linking = field(default_factory=Linking)
    probabilities: bool = False
    """Write each link with its probability, as 0-1:0.98."""
    scores: bool = False
    """Start each line with a score from 0 to 1, low for a bad pair, and a tab."""
    heat_map: str | None = None
    """Draw one pair's link probabilities in this .png, .pdf or .svg file."""
    heat_map_line: int = 1
    """The pair to draw."""
    encoding: str = "utf-8"
    """Encoding of the input."""
    device: str = "auto"
    """For a neural --run: cpu, cuda or cuda:N."""


@dataclass(kw_only=True)
class AER:
    """Give the alignment error rate, precision and recall of word links, in percent."""

    links: Positional[Annotated[str, arg(metavar="LINKS")]]
    """A line of i-j links for each sentence, counting from 0."""
    gold: Positional[Annotated[str, arg(metavar="GOLD")]]
    """The same, with i?j or ipj for a possible link; or NAACL's format, as in `0001 1 1 S`."""
    layout: GoldLayout = field(default_factory=GoldLayout)
    encoding: str = "utf-8"
    """Encoding of both files."""
    json: bool = False
    """Print one JSON object."""


def align_(arguments: list[str]) -> None:
    flags = parse(Align, "align", arguments)
    sides = read_pairs(flags.files, flags.encoding)
    if flags.heat_map is not None:
        _check_heat_map(Path(flags.heat_map), flags.heat_map_line, sides)

    # Millions of short-lived lists would set the cycle collector off all the time.
    gc.set_threshold(100_000)
    from pyromt.hardware import keep_freed_memory
    from pyromt.train.align import alignments

    keep_freed_memory()
    options = {name: getattr(flags, name) for name in ("run", "out", "model", "device")}
    for number, found in enumerate(alignments(*sides, **options, **asdict(flags.linking)), 1):
        line = found.with_probabilities() if flags.probabilities else str(found)
        print(f"{found.score:.4f}\t{line}" if flags.scores else line)
        if flags.heat_map is not None and number == flags.heat_map_line:
            with warnings.catch_warnings(action="ignore"):  # one a letter, after ours
                import_module("pyromt.analysis.links").heat_map(found).savefig(flags.heat_map)


def _check_heat_map(file: Path, line: int, sides: list[list[str]]) -> None:
    if file.suffix.lower() not in _PICTURES or not file.parent.is_dir():
        raise UserError(f"--heat-map needs a file in an existing folder: {', '.join(_PICTURES)}.")
    if not 1 <= line <= len(sides[0]):
        raise UserError(f"--heat-map-line must be from 1 to {len(sides[0]):,}, not {line}.")
    if not all(0 < len(words_of(side[line - 1])) <= MAX_WORDS for side in sides):
        raise UserError(f"Line {line} has a blank or overlong side. Use another --heat-map-line.")


def aer_(arguments: list[str]) -> None:
    flags = parse(AER, "aer", arguments)
    print_metrics(aer(flags.links, flags.gold, flags.encoding, **asdict(flags.layout)), flags.json)
