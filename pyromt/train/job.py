"""`fit`: from a model and some files to a run folder."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from pyromt.data.corpus import Corpus
from pyromt.data.text import File
from pyromt.errors import Interrupted, UserError
from pyromt.hardware import seeded
from pyromt.messages import log, quietly
from pyromt.processes import Team
from pyromt.settings import flag
from pyromt.systems import zoo
from pyromt.systems.system import System, SystemSettings
from pyromt.train.board import require_tensorboard
from pyromt.train.options import Data, Session, Training
from pyromt.train.run import Run, load, set_weights, weights_of
from pyromt.train.trainer import Trainer


class _Job(NamedTuple):
    system: System
    corpus: Corpus
    valid: Corpus
    training: Training

    def fingerprint(self) -> str:
        return self.corpus.fingerprint() + self.valid.fingerprint()


def fit(
    model: File | type[System], out: File | None = None, resume: bool = False, **options: Any
) -> Path:
    """Trains a system, given by name, path or class, and returns its run folder.

    `options` are the fields of `Training` and of the system's settings, such as
    `train=["train.de", "train.en"], minutes=30, dropout=0.2`. With `resume`, the run in `out`
    continues under its saved settings. Under torchrun, all the processes train one run.
    """
    started, team = time.monotonic(), Team.join()
    system_class: type[System] = zoo.find(model)  # type: ignore
    options = {name: _as_saved(name, value) for name, value in options.items()}
    if unused := [name for name in system_class.unused_options if name in options]:
        raise UserError(f"{system_class.__name__} has no use for {flag(unused[0])}. Leave it out.")
    if resume and out is None:
        raise UserError("--resume needs --out, the run to continue.")
    if team.leads:
        run = None if out is None else Run(out)
        opened = _resumed if run and resume else _new
        with ExitStack() as stack:
            with team.dismissed_on(UserError):
                trainer = stack.enter_context(opened(system_class, run, options, team))  # type: ignore
            _announce(trainer)
            team.leaders(trainer.run.folder)
            with team.dismissed_on(Interrupted):
                trainer.train(started)
    else:  # the others resume the run, once the leader has saved it
        with quietly(), _resumed(system_class, Run(team.leaders()), options, team) as trainer:
            trainer.follow()
    return team.leaders(trainer.run.folder)


@contextmanager
def _new(
    system_class: type[System], run: Run | None, options: dict[str, Any], team: Team
) -> Iterator[Trainer]:
    start = _starting_system(system_class, options)
    demo = {} if options.get("train") else system_class.demo_options
    inherited = system_class.inherited(start) if start else {}
    options = _overridden(system_class.training_options | demo | inherited, options)
    changed = [flag(name) for name, value in inherited.items() if options[name] != value]
    if run:
        run.refuse_if_taken()
    with _built(system_class, options, start and start.vocabulary, team) as job:
        if start:
            _begin_from(start, job.system, changed)
        job.system.study(job.corpus)
        _freeze(job.system, frozen := _frozen(job.training, start))
        trainer = Trainer(*job, run or Run.fresh(system_class.__name__.lower()), team)
        with trainer.run.creating():
            trainer.save()
            _describe(trainer, job.fingerprint(), frozen)
            yield trainer


@contextmanager
def _resumed(
    system_class: type[System], run: Run, options: dict[str, Any], team: Team
) -> Iterator[Trainer]:
    options = _resumed_options(run, system_class, options)
    with _built(system_class, options, run.vocabulary(system_class), team) as job:
        saved = run.description()
        if job.fingerprint() != saved.get("fingerprint"):
            raise UserError(
                f"The text is not what {run.folder} was trained on. Resume with the same files, or "
                "start a new run."
            )
        _freeze(job.system, frozen := saved.get("frozen", []))
        trainer = Trainer(*job, run, team)
        if trainer.shards != (shards := saved.get("shards", 1)):
            raise UserError(
                f"{run.folder} joined {shards} batch(es) into each update. The number of processes "
                f"times --accumulate must stay {shards}, and is now {trainer.shards}."
            )
        with run.locked() if team.leads else nullcontext():
            trainer.restore()
            if team.leads:
                _describe(trainer, saved["fingerprint"], frozen)
            yield trainer


@contextmanager
def _built(
    system_class: type[System], options: dict[str, Any], vocabulary: Any, team: Team
) -> Iterator[_Job]:
    """The block runs under the training's seed."""
    training, settings = _split(options, system_class)
    device = team.device(training.device)
    if training.tensorboard:
        require_tensorboard()
    corpus, valid = _read(system_class, training, settings.max_length, vocabulary)
    settings.measure(corpus)
    with seeded(training.seed, device):
        system = system_class(corpus.vocabulary, **asdict(settings)).to(device)
        system.precision = training.precision
        yield _Job(system, corpus, valid, training)


def _describe(trainer: Trainer, fingerprint: str, frozen: list[str]) -> None:
    facts = {"fingerprint": fingerprint, "frozen": frozen, "shards": trainer.shards}
    trainer.run.describe(trainer.system, training=asdict(trainer.training), **facts)


def _announce(trainer: Trainer) -> None:
    system, corpus, processes = trainer.system, trainer.corpus, trainer.team.size
    size = sum(parameter.numel() for parameter in system.parameters())
    where = f"{system.device.type} in {processes} processes" if processes > 1 else system.device
    log.info(
        f"Training {type(system).__name__} ({size:,} parameters) on {len(corpus):,} lines "
        f"of {corpus.name}, on {where}, into {trainer.run.folder}"
    )


def _as_saved(name: str, value: Any) -> Any:
    if name in ("train", "valid"):
        return _paths(value)
    return str(value) if isinstance(value, os.PathLike) or name == "device" else value


def _paths(files: Any) -> tuple[str, ...]:
    listed: Any = [files] if isinstance(files, str | os.PathLike) else files or ()
    return tuple(map(os.fspath, listed))


def _starting_system(system_class: type[System], options: dict[str, Any]) -> System | None:
    if not (start := options.get("start")):
        return None
    if "vocabulary_size" in options:
        raise UserError("--start brings its own vocabulary. Leave out --vocabulary-size.")
    is_built_in = Run(start).description()["model"]
    return load(start, None if is_built_in else system_class, device="cpu")


def _begin_from(start: System, system: System, changed: list[str]) -> None:
    try:
        set_weights(system, weights_of(system) | weights_of(start))
    except UserError as error:
        hint = f" These differ from the run in --start: {', '.join(changed)}." * bool(changed)
        raise UserError(f"{error}{hint}") from None


def _frozen(training: Training, start: System | None) -> list[str]:
    if training.freeze and start is None:
        raise UserError("--freeze goes with --start.")
    return [name for name, _ in start.named_parameters()] if start and training.freeze else []


def _freeze(system: System, names: list[str]) -> None:
    if unknown := {*names} - dict(system.named_parameters(remove_duplicate=False)).keys():
        raise UserError(f"{type(system).__name__} has no weight {min(unknown)} to freeze.")
    for name in names:
        system.get_parameter(name).requires_grad_(False)
    if not any(parameter.requires_grad for parameter in system.parameters()) and names:
        raise UserError("--freeze leaves nothing to train: --start gives every weight.")


def _resumed_options(run: Run, system_class: type[System], given: dict[str, Any]) -> dict[str, Any]:
    run.system_class(system_class)
    description = run.description()
    if "training" not in description:
        raise UserError(f"{run.folder} was not made by fit, so it has no training to resume.")
    saved, parts = description["settings"] | description["training"], run.parts()
    for name in given.keys() & saved.keys() - Session.names() - Data.names() - parts.keys():
        value = given[name]
        if (list(value) if isinstance(value, tuple) else value) != saved[name]:  # as in JSON
            raise UserError(
                f"{run.folder} was trained with {flag(name)} {saved[name]}, which cannot change "
                "on --resume. Leave it out, or start a new run."
            )
    for name in sorted(Data.names() - {"encoding"} - given.keys()):
        for file in _paths(saved.get(name)):
            if file != "-" and not Path(file).exists():
                raise UserError(
                    f"{run.folder} was trained with {file}, which is not there now. Say where it "
                    f"is with {flag(name)}."
                )
    return _overridden(saved | {"device": "auto"}, given) | parts


def _overridden(options: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """A budget that is given, in steps or in minutes, replaces the whole of the other."""
    if given.keys() & {"steps", "minutes"}:
        options = options | {"steps": None, "minutes": None}
    return options | given


def _split(
    options: Mapping[str, Any], system_class: type[System]
) -> tuple[Training, SystemSettings]:
    ours, known = Training.names(), Training.names() | system_class.Settings.names()
    if unknown := sorted(options.keys() - known):
        raise UserError(
            f"There is no setting {unknown[0]!r}. Choose from: {', '.join(sorted(known))}."
        )
    settings = system_class.Settings.of({k: v for k, v in options.items() if k not in ours})
    return Training.of({k: v for k, v in options.items() if k in ours}), settings


def _read(
    system_class: type[System], training: Training, max_length: int, vocabulary: Any
) -> tuple[Corpus, Corpus]:
    """The training and validation text, checked before anything is written."""
    name = system_class.__name__
    monolingual = training.source_text or training.target_text
    if monolingual and not system_class.learns_from_monolingual:
        raise UserError(f"{name} cannot learn from monolingual text. Leave that file out.")
    if (training.documents or training.valid_documents) and not system_class.reads_documents:
        raise UserError(f"{name} reads each sentence alone. Leave out the document ids.")
    if not training.train and (training.valid or monolingual or training.documents):
        raise UserError("--valid, --documents, --source-text and --target-text go with --train.")

    corpus, valid = system_class.corpora(training)
    system_class.prepare(corpus, vocabulary or training.vocabulary_size, max_length)
    return corpus, system_class.prepare(valid, corpus.vocabulary, max_length)
