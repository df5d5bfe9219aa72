"""Commands that use a saved run."""

import sys
from dataclasses import asdict, dataclass, field
from typing import Annotated, Any, Literal

from tqdm import tqdm
from tyro.conf import Positional, arg

from pyromt.cli.flags import given, parse
from pyromt.cli.results import print_metrics
from pyromt.data.text import read_aligned, read_lines
from pyromt.decode.options import Decoding, Linking
from pyromt.errors import UserError
from pyromt.metrics.alignment import GoldLayout
from pyromt.settings import Precision


@dataclass(kw_only=True)
class WithRun:
    run: Positional[Annotated[str, arg(metavar="RUN")]]
    """A folder made by `pyromt fit`."""
    model: str | None = None
    """The model's file, for a run of your own model."""
    checkpoint: Literal["best", "last"] = "best"
    """The averaged weights that validated best, or the latest raw ones."""
    encoding: str = "utf-8"
    """Encoding of the input. Output is UTF-8."""
    device: str = "auto"
    """cpu, cuda or cuda:N. By default a GPU if there is one."""

    def method(self, name: str, precision: Precision = "auto") -> Any:
        return getattr(self.system(name, precision=precision), name)

    def system(self, method: str, what: str = "", precision: Precision = "auto") -> Any:
        """The run's system, if it has that method."""
        from pyromt.hardware import keep_freed_memory
        from pyromt.train.run import load

        keep_freed_memory()
        system = load(
            self.run,
            self.model,
            checkpoint=self.checkpoint,
            device=self.device,
            precision=precision,
        )
        if not hasattr(system, method):
            name = type(system).__name__
            raise UserError(f"{self.run} is a run of {name}, which has no {what or method}.")
        return system


@dataclass(kw_only=True)
class WithDecoding(WithRun):
    precision: Precision = "auto"
    """By default bfloat16 where the hardware has it."""
    decoding: Decoding = field(default_factory=Decoding)


@dataclass(kw_only=True)
class Translate(WithDecoding):
    """Translate lines by beam search or by sampling."""

    file: Positional[Annotated[str, arg(metavar="[FILE]")]] = "-"
    """One sentence a line. By default stdin."""
    scores: bool = False
    """Put each translation's log-probability and a tab before it."""


@dataclass(kw_only=True)
class Score(WithRun):
    """Give log p(target | source) in nats for each pair of lines, or log p(line)."""

    files: Positional[Annotated[tuple[str, ...], arg(metavar="FILE [TARGET]")]] = ("-",)
    """Source and target, or for a language model one text."""
    samples: int = 64
    """Draws with which a latent variable is marginalised."""


@dataclass(kw_only=True)
class Evaluate(WithDecoding):
    """Give BLEU, chrF, perplexity or AER, whichever the system has, and collapse metrics."""

    files: Positional[Annotated[tuple[str, ...], arg(metavar="SOURCE REFERENCE ...")]]
    """The source, then one or more references. For an aligner: source, target and gold links.
    For a language model: one text."""
    latent_samples: int | None = None
    """Draws with which a latent variable is marginalised. By default 64, or 256 for one text."""
    linking: Linking = field(default_factory=Linking)
    layout: GoldLayout = field(default_factory=GoldLayout)
    tokeniser: Literal["13a", "intl", "zh", "char", "none"] | None = None
    """BLEU's tokeniser. By default one that fits the references' script."""
    json: bool = False
    """Print one JSON object."""


def translate_(arguments: list[str]) -> None:
    flags = parse(Translate, "translate", arguments)
    candidates = flags.system("translate", precision=flags.precision).candidates
    lines, options = read_lines(flags.file, flags.encoding), asdict(flags.decoding)
    if flags.file == "-" and sys.stdin.isatty():  # answer each line as it is typed
        found = (each for line in lines for each in candidates([line], **options))
    else:
        quiet = sys.stdout.isatty() or None
        found = tqdm(candidates(lines, **options), unit="line", disable=quiet, delay=2)
    for translations in found:
        for text, log_prob, _ in translations:
            print(f"{log_prob:.4f}\t{text}" if flags.scores else text)


def score_(arguments: list[str]) -> None:
    flags = parse(Score, "score", arguments)
    system = flags.system("score")
    if len(flags.files) != len(system.sides):
        raise UserError(
            f"{type(system).__name__} scores {' '.join(system.sides)}: a file for each."
        )
    for log_prob in system.score(*read_aligned(flags.files, flags.encoding), samples=flags.samples):
        print(f"{log_prob:.4f}")


def evaluate_(arguments: list[str]) -> None:
    flags = parse(Evaluate, "evaluate", arguments)
    options = {"tokeniser": flags.tokeniser, "latent_samples": flags.latent_samples}
    options |= asdict(flags.decoding) | asdict(flags.linking) | asdict(flags.layout)
    evaluate = flags.method("evaluate_files", flags.precision)
    metrics = evaluate(*flags.files, encoding=flags.encoding, **given(options, arguments))
    print_metrics(metrics, flags.json)
