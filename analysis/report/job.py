"""`report`: from runs and text files to a folder."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

from pyromt.data.text import File
from pyromt.errors import UserError
from pyromt.report_options import Reporting

from ..criticism.comparison import Critic, check_names
from . import plots, run_plots
from .page import write
from .runs import RunStudy, studies_of
from .summary import Output, summarise
from .texts import Text, Texts


def report(
    runs: File | Iterable[File] = (),
    *,
    out: File,
    train: Text | None = None,
    reference: Text | None = None,
    source: Text | None = None,
    systems: Mapping[str, Text] | None = None,
    **options: Any,
) -> Path:
    """Writes a report into a new folder, and returns the path of its page.

    Each text is a file or a list of lines. Runs bring their own training and validation text,
    unless it is given. `options` are the fields of `Reporting`.
    """
    settings, folder, systems = Reporting.of(options), Path(out), systems or {}
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise UserError(f"{folder} already exists. Choose another --out.")
    studies = studies_of([runs] if isinstance(runs, str | PathLike) else [*runs], settings)
    if not (studies or systems):
        raise UserError("Name a RUN, or give a system's output with --system NAME=FILE.")
    writers = [study for study in studies if study.rules]
    texts = None
    if writers or systems:
        check_names([*(study.label(rule) for study in writers for rule in study.rules), *systems])
        texts = Texts.gather(writers, train, reference, source, systems, settings)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}.") from None

    outputs, comparison = [], None
    if texts:
        critic = Critic(texts.train, **settings.criticism())
        for study in writers:
            study.examine(texts)
        outputs = _outputs(writers, texts.systems)
        comparison = critic.compare(texts.references, {each.name: each.lines for each in outputs})
    references = texts.references if texts else []
    summary = summarise(comparison, outputs, references, studies) | {"settings": asdict(settings)}
    return write(folder, summary, plots.draw(comparison) | run_plots.draw(studies), comparison)


def _outputs(studies: Sequence[RunStudy], systems: Mapping[str, list[str]]) -> list[Output]:
    """A later run is set against the first under the same rule, and all else against its beam."""
    translators = [study for study in studies if study.translates]
    first = translators[0].label("beam") if translators else next(iter(systems), None)
    outputs = []
    for study in studies:
        for rule, lines in study.outputs.items():
            rival = translators[0].label(rule) if study in translators[1:] else first
            outputs.append(Output(study.label(rule), lines, rival if study.translates else None))
    return outputs + [Output(name, lines, first) for name, lines in systems.items()]
