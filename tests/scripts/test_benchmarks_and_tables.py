import gzip
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
SCRIPTS = Path(__file__).parents[2] / "scripts"
WITH_FLAGS = [path for path in sorted(SCRIPTS.glob("*/*.py")) if "tyro.cli" in path.read_text()]


@pytest.mark.parametrize("script", WITH_FLAGS, ids=lambda path: path.name)
def test_a_script_starts_and_asks_for_its_data(script):
    result = subprocess.run([sys.executable, script, "--help"], capture_output=True, text=True)
    assert re.search(r"--[\w-]+ \S*PATH", result.stdout), result.stderr


@pytest.mark.parametrize("name", ["transformer", "micvae"])
def test_the_direct_step_has_the_same_loss_as_the_pyro_one(name, corpus, small, monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS / "bench")
    overhead = import_module("overhead")
    monkeypatch.setattr(overhead, "NETWORK", small)
    # `measure` raises if the two losses differ.
    assert overhead.measure(name, corpus, "cpu", steps=1).keys() == {"pyro", "direct"}


def test_a_table_compares_its_rows_and_keeps_their_results(
    files, small, tmp_path, monkeypatch, capsys
):
    monkeypatch.syspath_prepend(SCRIPTS / "reproduce")
    experiment = import_module("experiment")
    tables = experiment.Experiment(tmp_path, out=tmp_path / "out", jobs=2)
    for split, ours in {"train": "train", "val": "valid", "test_2016_flickr": "valid"}.items():
        for packed, plain in zip(tables.files(split), files[ours], strict=True):
            packed.write_bytes(gzip.compress(Path(plain).read_bytes()))
    rows = [experiment.Row("a", "transformer"), experiment.Row("b", "transformer", baseline="a")]
    tables.print_table("same", rows, steps=2, **small)
    first = capsys.readouterr().out
    assert "+0.0 (+0.0 to +0.0), tie" in first.strip().splitlines()[-1]
    tables.print_table("same", rows, steps=3, **small)
    assert capsys.readouterr().out == first
