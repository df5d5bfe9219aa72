import base64
import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

import pyromt
from pyromt.data.text import read_lines

QUICK = ["--samples=3", "--deep-samples=10", "--deep-lines=2", "--vocabulary-size=400"]
NAME = "<script>alert(1)</script> $x^$ 中"


@pytest.fixture
def text(files, tmp_path):
    """Flags for a report on text, whose outputs are the files `same` and `cut`."""
    lines = list(read_lines(files["train"][0]))
    shutil.copy(files["train"][0], tmp_path / "same")
    cut = (" ".join(["<img>", *line.split()[3:]]) for line in lines)
    (tmp_path / "cut").write_text("\r\n".join(cut), "utf-8-sig")
    return ["report", "--train", "same", "--reference", "same", "--out", "out"]


def summary():
    return json.loads(Path("out/summary.json").read_bytes())


def figures():
    return {path.stem for path in Path("out/figures").glob("*.pdf")}


def test_a_report_on_text_alone(command, text):
    [page] = command(*text, "--system", "same", "--system", f"{NAME}=cut", *QUICK).lines
    html, found = Path(page).read_text("utf-8"), summary()
    assert {finding["system"] for finding in found["findings"]} == {NAME}
    shorter = found["findings"][0]["sentence"].removeprefix(NAME)
    assert re.fullmatch(r" is \d\d% shorter than the references \(\d\d% to \d\d%\)\.", shorter)
    assert shorter in html
    assert found["scores"]["same"]["bleu"] == pytest.approx(100)
    assert found["scores"][NAME]["chrf_gain"]["high"] < 0
    assert "<script" not in html and "&lt;script&gt;" in html and html.count("<img") == 3
    assert not re.search(r'(src|href)="(?!data:)', html)
    effects = ElementTree.fromstring(base64.b64decode(re.findall('base64,(.*?)"', html)[0]))
    assert any(each.startswith("<script>") and "$x^$" in each for each in effects.itertext())
    assert len([*Path("out").glob("*.nc")]) == 4


def test_runs_side_by_side_on_their_own_validation_text(command, run, tiny):
    assert command("fit", "vnmt", *tiny, "--out", "v").lines
    assert command("report", run, "v", "--out", "out", *QUICK).lines
    found = summary()
    assert found["lines"] == 8
    assert found["scores"]["v MBR"]["against"] == f"{run.name} MBR"
    assert found["scores"][f"{run.name} MBR"]["against"] == f"{run.name} beam"
    own = found["runs"][run.name]
    assert found["scores"][f"{run.name} beam"]["chrf"] == pytest.approx(own["validation"]["chrf"])
    assert "label smoothing of 0.1" in " ".join(own["warnings"])
    assert "tok:13a" in found["signatures"]["bleu"]
    assert own["meteor"]["oracle"] == sorted(own["meteor"]["oracle"])
    assert figures() >= {"learning", "collapse", "spread", "oracle", "word_ranks", "codes"}


@pytest.mark.slow
def test_a_language_model_is_judged_by_its_samples_and_an_aligner_by_its_curves(command, files):
    pyromt.fit("sentence_vae", "v", train=files["train"][0], width=16, steps=2)
    pyromt.fit("ibm1", "a", **files, steps=2)
    assert command("report", "v", "a", "--out", "out", *QUICK).lines
    assert summary()["systems"] == ["v sample"] and not summary()["scores"]
    assert "codes" in figures()
    shutil.rmtree("out")
    pyromt.report("a", out="out")
    assert figures() == {"learning"}


@pytest.mark.slow
def test_nuts_reports_its_convergence(command, text, monkeypatch):
    monkeypatch.setattr("pyromt.analysis.criticism.inference._THINNING", 1)
    assert command(*text, "--system", "cut", "--method", "nuts", *QUICK).lines
    assert len(found := summary()["convergence"].values()) == 4
    assert all(each["r_hat"] < 1.1 and each["ess"] > 50 for each in found)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "Name a RUN"),
        (["--system", "a=same", "a=cut"], "Two systems"),
        (["--system", "a=missing"], "Cannot read missing"),
        (["--system", "a=two"], "same has 200 lines but two has 2"),
        (["--system", "same", "--source", "same"], "--source and --reference"),
        (["--system", "same", "--out", "."], "already exists"),
        (["same"], "not a run"),
        (["--system", "same", "."], "before --system"),
    ],
)
def test_refusals_write_nothing(command, text, flags, message):
    Path("two").write_text("a\nb\n")
    assert message in command(*text, *flags).refusal
    assert not Path("out").exists()


def test_runs_on_different_text_need_a_test_set(command, run, tiny, files):
    assert command(
        "fit", "vnmt", *tiny, "--valid", *files["train"], "--out", "v", "--max-length=12"
    ).lines
    assert "different text" in command("report", run, "v", "--out", "out").refusal
