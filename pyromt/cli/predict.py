"""Commands that use a saved run."""

import json
import sys
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Annotated, Any, Literal

from tqdm import tqdm
from tyro.conf import Positional, arg

from pyromt.cli.flags import given, parse
from pyromt.cli.results import print_metrics
from pyromt.data.contrastive import read_contrastive
from pyromt.data.text import read_ids, read_lines
from pyromt.decode.options import Decoding, Linking
from pyromt.errors import UserError
from pyromt.metrics.alignment import GoldLayout
from pyromt.settings import Precision, flag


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
class WithDocuments(WithRun):
    documents: str | None = None
    """For a document system: each line's document id, then a tab and any section heading. Without
    it, a blank line ends a document."""


@dataclass(kw_only=True)
class WithDecoding(WithDocuments):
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
class WithProposal(WithRun):
    proposal: str | None = None
    """For rnng: a parser's run to draw trees from, in place of its own guide."""

    def options(self, values: dict[str, Any], arguments: list[str]) -> dict[str, Any]:
        """Those that were typed, with the proposal loaded."""
        if self.proposal is not None:
            values |= {"proposal": replace(self, run=self.proposal, model=None).system("parse")}
        return given(values, arguments)


@dataclass(kw_only=True)
class Parse(WithProposal):
    """Give each tokenised sentence's tree, on one line."""

    file: Positional[Annotated[str, arg(metavar="[FILE]")]] = "-"
    """One sentence a line, tokenised as the treebank was. By default stdin."""
    samples: int | None = None
    """For rnng: draw so many trees from the parser, and keep the generative model's favourite."""


@dataclass(kw_only=True)
class Classify(WithRun):
    """Give each text's label, a tab, and the text with its rationale marked."""

    file: Positional[Annotated[str, arg(metavar="[FILE]")]] = "-"
    """One text a line. By default stdin."""
    json: bool = False
    """Print an object a line, with the label's probability and each word's gate."""


@dataclass(kw_only=True)
class Score(WithDocuments, WithProposal):
    """Give log p(target | source) in nats for each pair of lines, or log p(line)."""

    files: Positional[Annotated[tuple[str, ...], arg(metavar="FILE [TARGET]")]] = ("-",)
    """Source and target, or for a language model or rnng one text. For a parser, trees. For
    rationale, labelled text."""
    samples: int | None = None
    """Draws with which a latent variable is marginalised. By default 64, or 100 trees."""
    trees: bool = False
    """For rnng: the files hold trees, and each gets its joint log-probability with its words."""


@dataclass(kw_only=True)
class Evaluate(WithDecoding, WithProposal):
    """Give BLEU, chrF, perplexity, AER or F1, whichever the system has, and collapse metrics."""

    files: Positional[Annotated[tuple[str, ...], arg(metavar="SOURCE REFERENCE ...")]]
    """The source, then one or more references. For an aligner: source, target and gold links.
    For a language model: one text. For a parser or rnng: files and folders of trees.
    For rationale: labelled text."""
    latent_samples: int | None = None
    """Draws that marginalise a latent variable. By default 64, 256 for one text, or 100 trees."""
    linking: Linking = field(default_factory=Linking)
    layout: GoldLayout = field(default_factory=GoldLayout)
    tokeniser: Literal["13a", "intl", "zh", "char", "none"] | None = None
    """BLEU's tokeniser. By default one that fits the references' script."""
    contrastive: bool = False
    """The files are a contrastive set: a .json file, a folder, or four files of right and wrong."""
    json: bool = False
    """Print one JSON object."""


def translate_(arguments: list[str]) -> None:
    flags = parse(Translate, "translate", arguments)
    system = flags.system("translate", precision=flags.precision)
    options = asdict(flags.decoding) | {"documents": read_ids(flags.documents, flags.encoding)}
    for translations in _answers(
        partial(system.candidates, **options), flags, system.reads_documents
    ):
        for text, log_prob, _ in translations:
            print(f"{log_prob:.4f}\t{text}" if flags.scores else text)


def parse_(arguments: list[str]) -> None:
    flags = parse(Parse, "parse", arguments)
    parses, options = flags.system("parse").parses, {"samples": flags.samples}
    for tree in _answers(partial(parses, **flags.options(options, arguments)), flags):
        print(tree or "")


def classify_(arguments: list[str]) -> None:
    flags = parse(Classify, "classify", arguments)
    marks = ("\x1b[7m", "\x1b[0m") if sys.stdout.isatty() else ("[", "]")
    for found in _answers(flags.system("classify").classifications, flags):
        if flags.json:
            print(
                json.dumps(found and found._asdict() | {"words": found.words}, ensure_ascii=False)
            )
        else:
            print(f"{found.label}\t{found.marked(*marks)}" if found else "")


def score_(arguments: list[str]) -> None:
    flags = parse(Score, "score", arguments)
    options = {"samples": flags.samples, "trees": flags.trees, "documents": flags.documents}
    options = flags.options(options, arguments)
    score = flags.system("score").score_files
    for log_prob in score(*flags.files, encoding=flags.encoding, **options):
        print(f"{log_prob:.4f}")


def evaluate_(arguments: list[str]) -> None:
    flags = parse(Evaluate, "evaluate", arguments)
    options = {"tokeniser": flags.tokeniser, "latent_samples": flags.latent_samples}
    options |= asdict(flags.decoding) | asdict(flags.linking) | asdict(flags.layout)
    options = flags.options(options | {"documents": flags.documents}, arguments)
    if not flags.contrastive:
        evaluate = flags.method("evaluate_files", flags.precision)
        metrics = evaluate(*flags.files, encoding=flags.encoding, **options)
    elif options:
        raise UserError(f"--contrastive has no use for {flag(min(options))}.")
    else:
        items = read_contrastive(*flags.files, encoding=flags.encoding)
        metrics = flags.system("contrast", "translations to score").contrast(items)
    print_metrics(metrics, flags.json)


def _answers(
    answer: Callable[[Iterable[str]], Iterable],
    flags: Translate | Parse | Classify,
    whole: bool = False,
) -> Iterable:
    lines = read_lines(flags.file, flags.encoding)
    if flags.file == "-" and sys.stdin.isatty() and not whole:  # answer each line as it is typed
        return (each for line in lines for each in answer([line]))
    return tqdm(answer(lines), unit="line", disable=sys.stdout.isatty() or None, delay=2)
