"""Runs that were saved in format version 1 still open, score and resume.

If a change breaks one of these, it breaks users' runs too: mend the change, or raise the version.
"""

import json
import shutil
from pathlib import Path

import pytest

import pyromt
from pyromt.train.run import Run

KEPT = Path(__file__).parent.parent / "fixtures" / "format-1"


@pytest.fixture(params=sorted(record.stem for record in KEPT.glob("*.json")))
def name(request, tmp_path, monkeypatch):
    """A copy of the run and of its text, in the working folder."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(KEPT / "text", "text")
    shutil.unpack_archive(KEPT / f"{request.param}.tar.xz")
    return request.param


def test_it_gives_the_recorded_scores(name):
    record = json.loads((KEPT / f"{name}.json").read_bytes())
    assert Run(name).description()["format_version"] == 1
    for checkpoint, expected in record["scores"].items():
        system = pyromt.load(name, checkpoint=checkpoint, device="cpu", precision="float32")
        scores = system.score_files(*record["files"], **record["options"])
        assert scores == pytest.approx(expected, rel=1e-4)


def test_it_resumes(name):
    before, last = Run(name).metrics(), Path(name, "last.safetensors")
    weights, step = last.read_bytes(), before[-1]["step"] + 1
    pyromt.fit(name, name, resume=True, steps=step, device="cpu")
    after = Run(name).metrics()
    assert after[: len(before)] == before
    assert after[-1]["step"] == step
    assert after[-1]["nll"] == pytest.approx(before[-1]["nll"], rel=0.1)
    assert last.read_bytes() != weights
