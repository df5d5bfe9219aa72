"""`align`: from sentence pairs to their links, with the training in between."""

from collections.abc import Iterable, Iterator
from typing import Any

from pyromt.data.corpus import Corpus
from pyromt.data.text import Cleaned, File
from pyromt.decode.options import Linking
from pyromt.errors import UserError
from pyromt.systems import zoo
from pyromt.systems.aligner import Aligner, Alignment
from pyromt.systems.system import System
from pyromt.train.loop import Loop
from pyromt.train.options import Training
from pyromt.train.run import Run, load, save

_DEFAULT = "hmm"


def align(
    sources: Iterable[str], targets: Iterable[str], **options: Any
) -> list[list[tuple[int, int]]]:
    """Each pair's links, counting words from 0, source first. `options` are `alignments`'s."""
    return [each.links for each in alignments(sources, targets, **options)]


def alignments(
    sources: Iterable[str],
    targets: Iterable[str],
    *,
    run: File | None = None,
    out: File | None = None,
    model: File | type[System] | None = None,
    device: str = "auto",
    **options: Any,
) -> Iterator[Alignment]:
    """Trains the default aligner on these pairs and saves it to any `out`, or loads `run`.

    A run of your own model needs it named as `model`. `options` are the fields of `Linking`.
    """
    Linking.of(options)
    if run is not None and out is not None:
        raise UserError("Give --run to use a saved aligner, or --out to save a new one; not both.")
    if run is None and model is not None:
        raise UserError("--model goes with --run. Train your own aligner with `pyromt fit`.")
    sides: list[list[str]] = [Cleaned.of(side) for side in (sources, targets)]
    system = _trained(sides, out) if run is None else load(run, model, device=device)
    if not isinstance(system, Aligner):
        raise UserError(f"{run} is a run of {type(system).__name__}, which cannot align.")
    return system.alignments(*sides, **options)


def _trained(sides: list[list[str]], out: File | None) -> System:
    if out is not None:
        Run(out).claim()
    system_class = zoo.find(_DEFAULT)
    corpus = system_class.prepare(Corpus(*sides), max_length=system_class.Settings().max_length)
    system = system_class(corpus.vocabulary)
    for _ in Loop(system, corpus, Training(**system.training_options)).steps():
        pass
    if out is not None:
        save(system, out)
    return system
