"""The text that a report is about: as given, or else as its runs were fitted."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from pyromt.data.corpus import Corpus
from pyromt.data.text import Cleaned, File, check_aligned, check_one_stdin
from pyromt.errors import UserError
from pyromt.report_options import Reporting
from pyromt.train.options import Training

from ..criticism.comparison import MOST_LINES, rows_to_compare

if TYPE_CHECKING:
    from .runs import RunStudy

Text = File | Iterable[str]


@dataclass(frozen=True)
class Texts:
    train: list[str]
    references: list[str]
    sources: list[str]
    systems: dict[str, list[str]]

    @classmethod
    def gather(
        cls,
        runs: Sequence[RunStudy],
        train: Text | None,
        reference: Text | None,
        source: Text | None,
        systems: Mapping[str, Text],
        settings: Reporting,
    ) -> Texts:
        translating = any(run.translates for run in runs)
        if not runs and (train is None or reference is None):
            raise UserError("A report on text needs --train and --reference, in the same language.")
        if (source is not None) != (translating and reference is not None):
            raise UserError(
                "--source and --reference go together, and only with a translator's RUN."
            )
        if systems and reference is None:
            raise UserError("--system needs --reference, which its lines must match.")
        check_one_stdin([train, reference, source, *systems.values()])
        if train is None or reference is None:
            fitted_on, held_out = _own_text(runs, needs_reference=reference is None)
            train = fitted_on.sides[-1] if train is None else train
            if reference is None:
                reference, source = held_out.sides[-1], held_out.sides[0]

        def read(text: Text) -> list[str]:
            if isinstance(text, str | PathLike):
                return Cleaned.read(text, encoding=settings.encoding)
            return Cleaned.of(text)

        test = [("the reference", reference), *systems.items()]
        test += [("the source", source)] if source is not None else []
        sides = [read(text) for _, text in test]
        check_aligned(
            sides, [str(t) if isinstance(t, str | PathLike) else name for name, t in test]
        )
        rows = rows_to_compare(sides[0], min(settings.lines, MOST_LINES) if runs else MOST_LINES)
        references, *rest = (Cleaned(side[row] for row in rows) for side in sides)
        sources = rest.pop() if source is not None else []
        return cls(read(train), references, sources, dict(zip(systems, rest, strict=True)))


def _own_text(runs: Sequence[RunStudy], needs_reference: bool) -> tuple[Corpus, Corpus]:
    """With other files, one run's validation text could be another's training text."""
    trainings = [run.description.get("training") for run in runs]
    remedy = "Give --train"
    if needs_reference:
        remedy += " and --reference, and for a translator --source"
    if None in trainings:
        raise UserError(f"{runs[trainings.index(None)].folder} was not made by fit. {remedy}.")
    training, *others = (Training.of(each or {}) for each in trainings)
    if any((each.train, each.valid) != (training.train, training.valid) for each in others) or (
        len({run.system.sides for run in runs}) > 1
    ):
        raise UserError(f"These runs were fitted on different text. {remedy}.")
    for file in (*training.train, *training.valid):
        if not Path(file).is_file():
            raise UserError(f"{runs[0].folder} was fitted on {file}, which is not there. {remedy}.")
    return runs[0].system.corpora(replace(training, source_text=None, target_text=None))
