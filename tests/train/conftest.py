import shutil

import pytest

import pyromt
from pyromt.systems.translator import Translator
from pyromt.train.trainer import Trainer


@pytest.fixture(scope="session")
def options(files, small):
    """Short epochs and a short warm-up, so that a few steps cross both."""
    schedule = {"steps": 6, "batch_tokens": 1024, "warmup": 2, "validate_every": 4, "log_every": 2}
    return files | small | schedule | {"vocabulary_size": 400, "dropout": 0.1, "device": "cpu"}


@pytest.fixture(scope="module", autouse=True)
def short_outputs():
    """An untrained network never ends a sentence, and validation would spend its time on that."""
    translate = Translator.translate
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            Translator, "translate", lambda self, lines, **_: translate(self, lines, max_pieces=3)
        )
        yield


@pytest.fixture(scope="module")
def finished(tmp_path_factory, options, short_outputs):
    """A run that was left alone. Shared, so change only `run`, its copy."""
    return pyromt.fit("micvae", tmp_path_factory.mktemp("finished"), **options)


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


@pytest.fixture
def contents():
    """Every file of a folder, to show that nothing changed."""
    return lambda run: {p.name: p.read_bytes() for p in run.iterdir() if p.name != ".lock"}


@pytest.fixture
def weights():
    return lambda run: [(run / f"{name}.safetensors").read_bytes() for name in ("best", "last")]


@pytest.fixture
def before_steps(monkeypatch):
    """Calls `action(trainer)` as each of the numbered steps begins."""

    def install(numbers, action):
        step = Trainer._step

        def acting(trainer, *arguments):
            if trainer.progress.step + 1 in numbers:
                action(trainer)
            step(trainer, *arguments)

        monkeypatch.setattr(Trainer, "_step", acting)

    return install
