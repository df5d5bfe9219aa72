"""`pyromt report`."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, UseAppendAction, arg

from pyromt.cli.flags import parse
from pyromt.errors import UserError
from pyromt.report_options import Reporting


@dataclass(kw_only=True)
class Report:
    """Compare runs, or any systems' output, with references and training text, on one page."""

    runs: Positional[Annotated[tuple[str, ...], arg(metavar="[RUN ...]")]] = ()
    """Folders made by `pyromt fit`. By default they are tested on their validation text."""
    out: str
    """A new folder for the report."""
    train: str | None = None
    """Training text, in the language of the references."""
    reference: str | None = None
    """Reference translations."""
    source: str | None = None
    """Their sources, for runs to translate."""
    system: Annotated[UseAppendAction[list[list[str]]], arg(metavar="NAME=FILE ...")] = field(
        default_factory=list
    )
    """A system's output, line for line with the references. A bare FILE goes by its own name."""
    settings: Reporting = field(default_factory=Reporting)


def report_(arguments: list[str]) -> None:
    flags = parse(Report, "report", arguments)
    systems = {}
    for name, file in (_named(each) for group in flags.system for each in group):
        if name in systems:
            raise UserError(f"Two systems are called {name!r}. Name each with --system NAME=FILE.")
        if Path(file).is_dir():
            raise UserError(f"{file} is a folder. If it is a run, name it before --system.")
        systems[name] = file

    from pyromt import report
    from pyromt.hardware import keep_freed_memory

    if flags.runs:
        keep_freed_memory()
    texts = {"train": flags.train, "reference": flags.reference, "source": flags.source}
    print(report(flags.runs, out=flags.out, systems=systems, **texts, **asdict(flags.settings)))


def _named(argument: str) -> tuple[str, str]:
    """Names and paths may both hold "=", so the file is the longest ending that exists."""
    if "=" not in argument or Path(argument).is_file():
        return Path(argument).name, argument
    splits = [(argument[:at], argument[at + 1 :]) for at, c in enumerate(argument) if c == "="]
    name, file = next(
        (split for split in splits if Path(split[1]).expanduser().is_file()), splits[0]
    )
    return name, str(Path(file).expanduser())
