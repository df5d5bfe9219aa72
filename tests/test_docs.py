"""The manual's examples run, and its links lead somewhere."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pyromt

ROOT = Path(__file__).parent.parent
NOTEBOOKS = sorted((ROOT / "docs" / "notebooks").glob("*.ipynb"))
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def python_in(page):
    if page.suffix == ".ipynb":
        cells = json.loads(page.read_bytes())["cells"]
        return "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors_in(target)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [*filter(python_in, PAGES), *NOTEBOOKS], ids=lambda page: page.name
)
def test_a_pages_python_runs_from_top_to_bottom(page, files, tmp_path):
    for file in files["train"]:
        shutil.copy(file, tmp_path)
    (tmp_path / "page.py").write_text(python_in(page), "utf-8")
    result = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()


def test_the_example_model_trains_and_translates(files, small, tmp_path):
    model = tmp_path / "styled.py"
    model.write_text(python_in(ROOT / "docs/adding-a-model.md"), "utf-8")
    run = pyromt.fit(model, tmp_path / "run", steps=2, log_every=1, dimensions=2, **files, **small)
    assert '"free.z"' in (run / "metrics.jsonl").read_text()
    assert len(pyromt.load(run, model).translate(["I see you."], samples=3)) == 3
