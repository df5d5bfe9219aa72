"""The run folder. Every save is written aside and renamed, and loading executes nothing."""

import io
import json
import os
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from itertools import chain, count
from pathlib import Path
from typing import Any, Literal

import filelock
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from pyromt.data.text import File
from pyromt.errors import UserError
from pyromt.hardware import choose_device
from pyromt.settings import Precision
from pyromt.systems import zoo
from pyromt.systems.system import System

FORMAT_VERSION = 1
Checkpoint = Literal["best", "last"]

_SETTINGS, _VOCABULARY, _RESUME, _LOCK = "settings.json", "vocabulary.model", "resume.pt", ".lock"
_UNFINISHED = ".unfinished"  # until the first save is whole, so a kill then leaves a free folder
_DAMAGE = (
    AssertionError,  # from torch's unpickler
    ValueError,
    LookupError,
    AttributeError,
    TypeError,
    RuntimeError,
    EOFError,
    pickle.UnpicklingError,
    safetensors.SafetensorError,
)


def load(
    run: File,
    model: File | type[System] | None = None,
    *,
    checkpoint: Checkpoint = "best",
    device: str = "auto",
    precision: Precision = "auto",
) -> System:
    """A saved system, ready to predict. A run of your own model needs it named as `model`."""
    folder = Run(run)
    system = folder.build(folder.system_class(model))
    folder.read_weights(system, checkpoint)
    system.precision = precision
    return system.to(choose_device(device)).eval()


def save(system: System, out: File) -> Path:
    """Saves a system that you trained yourself as a run, for `load` and the commands."""
    run = Run(out)
    with run.creating():
        run.write_weights(system, "best")
        run.write_weights(system, "last")
        run.describe(system)
    return run.folder


def weights_of(system: System) -> dict[str, Tensor]:
    """Copies on the CPU, with a tied weight under its first name only."""
    tensors = chain(system.named_parameters(), system.named_buffers())
    return {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors}


def set_weights(system: System, weights: dict[str, Tensor]) -> None:
    own = dict(chain(system.named_parameters(), system.named_buffers()))
    for name in own.keys() | weights.keys():
        if name not in own or name not in weights or own[name].shape != weights[name].shape:
            raise UserError(f"The saved weights do not fit {type(system).__name__} at {name}.")
    for name, tensor in own.items():
        tensor.detach().copy_(weights[name])


class Run:
    def __init__(self, folder: File) -> None:
        self.folder = Path(folder)

    @classmethod
    def fresh(cls, name: str) -> Run:
        """Claims the first free folder runs/NAME-N."""
        for number in count(1):
            run = cls(Path("runs") / f"{name}-{number}")
            with run._writing():
                run.folder.parent.mkdir(exist_ok=True)
                try:
                    run.folder.mkdir()
                except FileExistsError:
                    continue
            return run
        raise AssertionError

    def refuse_if_taken(self) -> None:
        folder = self.folder
        if (folder / _UNFINISHED).exists() and not (folder / _SETTINGS).exists():
            return
        if folder.exists() and not (folder.is_dir() and {*os.listdir(folder)} <= {_LOCK}):  # noqa: PTH208
            hint = ", or add --resume to continue it" if self._resumable() else ""
            raise UserError(f"{folder} already exists. Choose another --out{hint}.")

    def claim(self) -> None:
        """Makes the empty folder, so that a bad path is refused before any training."""
        self.refuse_if_taken()
        with self._writing():
            self.folder.mkdir(parents=True, exist_ok=True)

    @contextmanager
    def creating(self) -> Iterator[None]:
        self.claim()
        with self.locked():
            self.refuse_if_taken()
            with self._writing():
                (self.folder / _UNFINISHED).touch()
            yield

    @contextmanager
    def locked(self) -> Iterator[None]:
        lock = filelock.FileLock(self.folder / _LOCK, blocking=False)
        with self._writing():
            try:
                lock.acquire()
            except filelock.Timeout:
                raise UserError(
                    f"Another process is training {self.folder}. Stop it, or use another --out."
                ) from None
        try:
            yield
        finally:
            lock.release()

    def describe(self, system: System, **training: Any) -> None:
        """Writes the vocabulary and the settings, which are what marks a folder as a run."""
        description = {
            "format_version": FORMAT_VERSION,
            "model": zoo.built_in_name(type(system)),
            "class": type(system).__name__,
            "settings": asdict(system.settings),
            "parts": sorted(system.parts),
            **training,
        }
        for name, part in system.parts.items():
            if not (self.folder / name).exists():
                save(part, self.folder / name)
        self._write(_VOCABULARY, system.vocabulary.serialised)
        self._write(_SETTINGS, f"{json.dumps(description, indent=2, default=_plain)}\n".encode())
        (self.folder / _UNFINISHED).unlink(missing_ok=True)

    def description(self) -> dict[str, Any]:
        if not (self.folder / _SETTINGS).is_file():
            raise UserError(f"{self.folder} is not a run: it has no {_SETTINGS}.")
        with self._reading(_SETTINGS) as path:
            description = json.loads(path.read_bytes())
            if (version := description["format_version"]) != FORMAT_VERSION:
                raise UserError(
                    f"{self.folder} has format version {version}, and this pyromt reads "
                    f"{FORMAT_VERSION}. Upgrade pyromt."
                )
            _check_names(description)
            named = {key: description[key] for key in ("model", "class")}
            tables = ["settings", "training"] if "training" in description else ["settings"]
            return description | named | {key: {**description[key]} for key in tables}

    def system_class(self, model: File | type[System] | None) -> type[System]:
        description = self.description()
        name, class_name = description["model"], description["class"]
        if model is None and str(name) not in zoo.catalogue():
            raise UserError(
                f"{self.folder} is a run of {class_name}, which is not built in. A run holds no "
                "code, so name the model's file again with --model."
            )
        system_class = zoo.find(name if model is None else model)  # type: ignore
        if system_class.__name__ != class_name:
            raise UserError(f"{self.folder} is a run of {class_name}, not {system_class.__name__}.")
        return system_class

    def vocabulary(self, system_class: type[System]) -> Any:
        with self._reading(_VOCABULARY) as path:
            return system_class.Vocabulary.load(path.read_bytes())

    def parts(self) -> dict[str, str]:
        """Settings that name another run, each pointed at this folder's own copy of it."""
        return {name: str(self.folder / name) for name in self.description().get("parts", ())}

    def build(self, system_class: type[System]) -> System:
        settings = self.description()["settings"] | self.parts()
        with torch.random.fork_rng([]):
            return system_class(self.vocabulary(system_class), **settings)

    def write_weights(self, system: System, checkpoint: Checkpoint) -> None:
        self._write(f"{checkpoint}.safetensors", safetensors.torch.save(weights_of(system)))

    def read_weights(self, system: System, checkpoint: Checkpoint) -> None:
        with self._reading(f"{checkpoint}.safetensors") as path:
            set_weights(system, safetensors.torch.load(path.read_bytes()))

    def write_state(self, state: dict[str, Any]) -> None:
        buffer = io.BytesIO()
        torch.save(state, buffer)
        self._write(_RESUME, buffer.getbuffer())

    def read_state(self) -> dict[str, Any]:
        with self._reading(_RESUME) as path:
            return torch.load(io.BytesIO(path.read_bytes()), map_location="cpu", weights_only=True)

    @contextmanager
    def reading_state(self) -> Iterator[dict[str, Any]]:
        """The resume state, for a block in which a missing or misshapen part means damage."""
        with self._reading(_RESUME):
            yield self.read_state()

    def write_metrics(self, records: list[dict[str, Any]]) -> None:
        self._write("metrics.jsonl", "".join(f"{json.dumps(r)}\n" for r in records).encode())

    def metrics(self) -> list[dict[str, Any]]:
        with self._reading("metrics.jsonl") as path:
            return [json.loads(line) for line in path.read_bytes().splitlines()]

    def _resumable(self) -> bool:
        return all((self.folder / name).exists() for name in (_SETTINGS, _RESUME))

    def _write(self, name: str, content: bytes | memoryview) -> None:
        aside = self.folder / f"{name}.partial"
        with self._writing():
            try:
                with aside.open("wb") as stream:
                    stream.write(content)
                    stream.flush()
                    os.fsync(stream.fileno())
                aside.replace(self.folder / name)
            finally:
                aside.unlink(missing_ok=True)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            kept = " Its last checkpoint is intact, and --resume continues from it."
            raise UserError(
                f"Cannot write to {self.folder}: {error.strerror}.{kept * self._resumable()}"
            ) from None

    @contextmanager
    def _reading(self, name: str) -> Iterator[Path]:
        path = self.folder / name
        try:
            yield path
        except UserError:
            raise
        except OSError as error:
            raise UserError(f"Cannot read {path}: {error.strerror}.") from None
        except _DAMAGE as error:
            raise UserError(f"{path} is damaged. Restore it from a copy.") from error


def _check_names(description: dict[str, Any]) -> None:
    """The names of parts, weights and files are used before any settings are checked."""
    training = description.get("training", {})
    lists = [description.get(key, []) for key in ("parts", "frozen")]
    lists += [training.get(key, []) for key in ("train", "valid")]
    files = ("source_text", "target_text", "documents", "valid_documents")
    lists += [[training[key]] for key in files if training.get(key) is not None]
    lists.append([training.get("encoding", "")])
    if not all(type(names) is list and {*map(type, names)} <= {str} for names in lists):
        raise TypeError


def _plain(number: Any) -> Any:
    """A NumPy scalar, as a sweep over settings might pass."""
    return number.item()
