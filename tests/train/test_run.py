import json
import os

import pytest
import torch

import pyromt
from pyromt import UserError
from pyromt.train.run import Run

PAIR = ["The dog sleeps."], ["Der Hund schläft."]


def edit_settings(run, **changes):
    (run / "settings.json").write_text(json.dumps(Run(run).description() | changes))


def use(run, name):
    """Does the thing that needs this file."""
    if name == "resume.pt":
        pyromt.fit("micvae", run, resume=True)
    else:
        pyromt.load(run, checkpoint="last" if name.startswith("last") else "best")


def test_a_moved_run_loads_and_resumes(run, tmp_path):
    scores = pyromt.load(run).score(*PAIR)
    moved = run.rename(tmp_path / "mein Läufer")
    assert pyromt.load(moved).score(*PAIR) == scores
    pyromt.fit("micvae", moved, resume=True, steps=7)
    assert Run(moved).metrics()[-1]["step"] == 7
    assert not run.exists()


@pytest.mark.parametrize("damage", ["missing", "empty", "cut short", "text"])
@pytest.mark.parametrize(
    "name",
    ["settings.json", "vocabulary.model", "best.safetensors", "last.safetensors", "resume.pt"],
)
def test_a_damaged_file_is_named(run, name, damage):
    path = run / name
    content = path.read_bytes()
    path.unlink()
    if damage != "missing":
        pointer = b"version 1\noid sha256:0\nsize 1\n"  # as left by a clone without its large files
        path.write_bytes({"empty": b"", "cut short": content[:-99], "text": pointer}[damage])
    with pytest.raises(UserError, match=name):
        use(run, name)


@pytest.mark.parametrize("state", [{}, [], {"weights": 1}])
def test_another_programs_checkpoint_is_not_resume_state(run, state):
    torch.save(state, run / "resume.pt")
    with pytest.raises(UserError, match="resume.pt is damaged"):
        use(run, "resume.pt")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 99}, "format version 99"),
        ({"settings": None}, "settings.json is damaged"),
        ({"training": 3}, "settings.json is damaged"),
        ({"settings": {"layers": 2, "width": 8}}, "weights do not fit"),
    ],
)
def test_edited_settings_are_refused(run, changes, message):
    edit_settings(run, **changes)
    with pytest.raises(UserError, match=message):
        pyromt.load(run)


def test_loading_never_runs_a_file_that_the_run_names(run):
    (run / "own.py").write_text(f"open({str(run / 'ran')!r}, 'w').close()")
    edit_settings(run, model=str(run / "own.py"))
    with pytest.raises(UserError, match="--model"):
        pyromt.load(run)
    assert not (run / "ran").exists()


def test_resuming_never_unpickles_code(run):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(run / "ran"),)

    torch.save(MakesAFolder(), run / "resume.pt")
    with pytest.raises(UserError, match="resume.pt is damaged"):
        use(run, "resume.pt")
    assert not (run / "ran").exists()


def test_a_system_saved_by_hand_loads_but_does_not_resume(corpus, small, tmp_path):
    system = pyromt.find("vnmt")(corpus.vocabulary, **small)
    pyromt.save(system, tmp_path)
    assert pyromt.load(tmp_path, device="cpu").score(*PAIR) == system.score(*PAIR)
    with pytest.raises(UserError, match="not made by fit"):
        pyromt.fit("vnmt", tmp_path, resume=True)
    with pytest.raises(UserError, match="already exists"):
        pyromt.save(system, tmp_path)
