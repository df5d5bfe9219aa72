import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from pyromt.cli.main import COMMANDS
from pyromt.errors import Interrupted

ROOT = Path(__file__).parents[2]
HELP_OF_EVERY_COMMAND = """
import contextlib, sys
from pyromt.cli.main import COMMANDS, main

for arguments in [["--help"], ["list"], *([name, "--help"] for name in COMMANDS)]:
    with contextlib.suppress(SystemExit):
        main(arguments)
sys.exit("torch" in sys.modules)
"""


def python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, stderr=subprocess.PIPE, **options)


def test_help_imports_no_torch():
    result = python("-c", HELP_OF_EVERY_COMMAND, stdout=subprocess.PIPE)
    assert result.returncode == 0 and b"--nbest" in result.stdout


@pytest.mark.parametrize("arguments", [[], ["-h"], ["--help"]])
def test_help_lists_the_commands(command, arguments):
    first_words = {line.split()[0] for line in command(*arguments).lines if line}
    assert first_words >= COMMANDS.keys()


@pytest.mark.parametrize(
    ("name", "usage"),
    [("translate", "RUN [FILE]"), ("score", "RUN FILE [TARGET]"), ("evaluate", "SOURCE REFERENCE")],
)
def test_help_names_the_arguments(command, name, usage):
    assert usage in command(name, "--help").lines[0]


def test_list_gives_each_model_a_line(command):
    stories = dict(line.split(maxsplit=1) for line in command("list").lines)
    assert stories.keys() == {path.stem for path in ROOT.glob("models/[!_]*.py")}


def test_an_unknown_command_is_refused(command):
    assert "no command 'train'. Use list, fit" in command("train").refusal


@pytest.mark.parametrize(
    "arguments", ["list", "fit micvae", "translate run", "score run a b", "evaluate run a b"]
)
def test_an_unknown_flag_is_refused(command, arguments):
    assert "--colour" in command(*arguments.split(), "--colour").refusal


@pytest.mark.parametrize(
    ("interruption", "status", "message"),
    [
        (KeyboardInterrupt(), 130, "Stopped."),
        (Interrupted("Saved.", signal.SIGTERM), 143, "Saved."),
    ],
)
def test_an_interruption_is_one_line(command, monkeypatch, interruption, status, message):
    def interrupt():
        raise interruption

    monkeypatch.setattr("pyromt.systems.zoo.catalogue", interrupt)
    assert command("list") == (status, "", f"pyromt: {message}\n")


@pytest.mark.skipif(sys.platform == "win32", reason="pipes differ")
def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    result = python("-m", "pyromt", "list", stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_output_to_a_full_disk_is_one_message():
    with Path("/dev/full").open("wb") as full:
        result = python("-m", "pyromt", "list", stdout=full)
    assert result.returncode == 1
    assert result.stderr == b"pyromt: [Errno 28] No space left on device\n"


def test_a_real_pipe_carries_utf8_whatever_the_locale(run, command):
    text, flags = "Süße 犬.\n\nThe dog.\n", ["--samples=20", "--seed=1", "--max-pieces=8"]
    expected = command("translate", run, *flags, stdin=text).out
    result = python(
        *["-m", "pyromt", "translate", run, *flags],
        input=text.encode(),
        stdout=subprocess.PIPE,
        env=os.environ | {"LC_ALL": "C", "PYTHONIOENCODING": "ascii"},
    )
    assert result.stdout.decode() == expected and not expected.isascii()
