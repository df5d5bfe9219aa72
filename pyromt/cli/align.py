"""Commands for word links."""

from dataclasses import asdict, dataclass, field
from typing import Annotated

from tyro.conf import Positional, arg

from pyromt.cli.flags import parse
from pyromt.cli.results import print_metrics
from pyromt.metrics.alignment import GoldLayout, aer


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


def aer_(arguments: list[str]) -> None:
    flags = parse(AER, "aer", arguments)
    print_metrics(aer(flags.links, flags.gold, flags.encoding, **asdict(flags.layout)), flags.json)
