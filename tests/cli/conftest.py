import sys
from typing import NamedTuple

import pytest

import pyromt
from pyromt.cli.main import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def lines(self):
        """The output of a command that must have succeeded."""
        assert self.status == 0, self.err
        return self.out.split("\n")[:-1]

    @property
    def refusal(self):
        """The message of a command that must have failed, unwrapped from any box."""
        assert self.status != 0 and not self.out
        return " ".join(self.err.replace("│", " ").split())


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """Runs `pyromt` in an empty folder. What would be a traceback fails the test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("pyromt.hardware.keep_freed_memory", lambda: None)  # it would outlast us

    def run(*arguments, stdin=""):
        (tmp_path / "stdin").write_bytes(stdin.encode())
        capsys.readouterr()
        status = 0
        with (tmp_path / "stdin").open() as stream:
            monkeypatch.setattr(sys, "stdin", stream)
            try:
                main([str(argument) for argument in arguments])
            except SystemExit as exit_:
                status = exit_.code or 0
        out, err = capsys.readouterr()
        return Result(1, out, err + status) if isinstance(status, str) else Result(status, out, err)

    return run


@pytest.fixture(scope="session")
def tiny(files, small):
    """Flags for a `fit` that is over in a moment."""
    sizes = [f"--{name.replace('_', '-')}={value}" for name, value in small.items()]
    return ["--train", *files["train"], "--valid", *files["valid"], "--steps=1", *sizes]


@pytest.fixture(scope="session")
def run(tmp_path_factory, files, small):
    """A MICVAE with two latent variables, trained until its output depends on its input."""
    schedule = {"steps": 60, "warmup": 10, "learning_rate": 0.01, "batch_tokens": 512}
    settings = {"dropout": 0.0, "max_length": 64, "variables": 2, "vocabulary_size": 500}
    options = files | small | schedule | settings | {"average": 0.3}
    return pyromt.fit("micvae", tmp_path_factory.mktemp("run"), **options)
