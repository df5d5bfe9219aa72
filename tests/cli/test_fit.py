from pathlib import Path

import pytest

import pyromt
from pyromt.systems.translator import Translator
from pyromt.train.run import Run

MODELS = Path(__file__).parents[2] / "models"
OWN_MODEL = '''
from dataclasses import dataclass

from .transformer import Transformer


@dataclass(kw_only=True)
class OwnSettings(Transformer.Settings):
    shape_of_things: tuple[int, ...] = (1,)
    """A setting of my own."""


class Own(Transformer):
    Settings = OwnSettings
'''


@pytest.fixture(autouse=True)
def quick_validation(monkeypatch):
    monkeypatch.setattr(Translator, "translate", lambda self, lines, **_: list(lines))


def test_stdout_holds_only_the_run_folder(command, tiny):
    result = command("fit", "transformer", *tiny)
    assert result.lines == [str(Path("runs/transformer-1"))]
    assert "Training Transformer" in result.err and "step 1: bleu" in result.err


def test_flags_reach_the_run_and_outlast_a_resume(command, tiny):
    flags = ["--no-aggregate-kl", "--dropout=0.25", "--learning_rate", "0.005", "--seed", "7"]
    assert command("fit", "micvae", *tiny, "--out", "run", *flags).lines == ["run"]
    assert command("fit", "micvae", "--out", "run", "--resume", "--steps", "2").lines == ["run"]
    description = Run("run").description()
    saved = description["settings"] | description["training"]
    expected = {"aggregate_kl": False, "dropout": 0.25, "learning_rate": 0.005, "seed": 7}
    assert saved.items() >= (expected | {"width": 32, "steps": 2}).items()
    assert Run("run").metrics()[-1]["step"] == 2


def test_help_adds_the_models_own_settings(command):
    general, own = command("fit", "--help").out, command("fit", "micvae", "--help").out
    assert "--minutes" in general and "--minutes" in own
    assert "--bow-weight" in own and "--bow-weight" not in general


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Name a model first"),
        ("--steps 3 micvae", "Name a model first"),
        ("micvea", "no model 'micvea'"),
        ("absent.py", "no model 'absent.py'"),
        ("micvae --steps many", "--steps"),
        ("micvae --steps 0", "--steps must be"),
        ("micvae --minutes nan", "--minutes must be"),
        ("micvae --step 3", "--step"),  # an abbreviation is not guessed
        ("transformer --bow-weight 1", "--bow-weight"),
        ("micvae --train five four", "five has 5 lines but four has 4"),
        ("micvae --train five blank", "No line of five and blank is usable"),
        ("micvae --train five absent", "Cannot read absent"),
        ("micvae --train five latin", "latin, line 1: this is not utf-8"),
    ],
)
def test_a_mistake_is_a_message_and_leaves_no_run(command, arguments, message):
    texts = {"five": b"a\n" * 5, "four": b"a\n" * 4, "blank": b"\n" * 5, "latin": b"\xe4\n" * 5}
    for name, text in texts.items():
        Path(name).write_bytes(text)
    assert message in command("fit", *arguments.split()).refusal
    assert not Path("runs").exists()


def test_the_encoding_applies_to_every_file(command, tiny):
    Path("text").write_bytes("größer\nkleiner\n".encode("cp1252"))
    files = ["--train", "text", "text", "--valid", "text", "text", "--target-text", "text"]
    [run] = command("fit", "micvae", *tiny, *files, "--encoding", "cp1252").lines
    assert len(pyromt.load(run).vocabulary.encode(["größer"])[0]) == 2  # one piece, and EOS


def test_a_run_of_your_own_model_needs_its_file_again(command, tiny):
    Path("own.py").write_text(OWN_MODEL)
    flags = [*tiny, "--out", "run", "--shape-of-things", "2", "3"]
    assert command("fit", "own.py", *flags).lines == ["run"]
    assert command("fit", "own.py", *flags, "--resume").lines == ["run"]
    translate = ["translate", "run", "--max-pieces=2"]
    assert "--model" in command(*translate, stdin="A dog.\n").refusal
    assert "a run of Own, not Transformer" in command(*translate, "--model=transformer").refusal
    assert len(command(*translate, "--model=own.py", stdin="A dog.\n").lines) == 1


def test_a_copy_is_the_built_in_model_until_it_is_edited(command, tiny):
    copy, source = Path("micvae.py"), (MODELS / "micvae.py").read_bytes()
    copy.write_bytes(source)
    assert pyromt.find(copy) is pyromt.find(MODELS / "micvae.py") is pyromt.find("micvae")
    copy.write_bytes(source + b"# edited\n")
    [run] = command("fit", copy, *tiny).lines
    assert "--model" in command("translate", run).refusal


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\ndef broken(:\n", "(own.py, line 2)"),
        ("\nimport not_installed\n", "own.py, line 2: ModuleNotFoundError"),
        ("from .micvae import MICVAE\n", "defines no subclass"),
    ],
)
def test_a_fault_in_a_models_file_is_located(command, source, message):
    Path("own.py").write_text(source)
    assert message in command("fit", "own.py").refusal
