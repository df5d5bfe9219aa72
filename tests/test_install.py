"""The package as users get it: built, installed, and run away from the checkout."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parent.parent
PIP = (sys.executable, "-m", "pip", "--quiet")


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def wheel(source):
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", source / "dist", source)
    return next((source / "dist").glob("*.whl"))


def git_url(source):
    author = ("-c", "user.name=test", "-c", "user.email=test@example.org")
    for arguments in (["init"], ["add", "."], [*author, "commit", "-m", "Test"]):
        run("git", *arguments, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.fixture(params=[wheel, git_url])
def installed(request, tmp_path):
    """The bin folder of an environment that has its own pyromt and borrows its dependencies."""
    source, home = tmp_path / "source", tmp_path / "environment"
    unwanted = shutil.ignore_patterns(".*", "runs", "build", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, source, ignore=unwanted)
    venv.create(home, symlinks=True)
    run(*PIP, "--python", home / "bin/python", "install", "--no-deps", request.param(source))
    shutil.rmtree(source)
    packages = next(home.glob("lib/*/site-packages"))
    assert [path.name for path in packages.iterdir() if path.suffix != ".dist-info"] == ["pyromt"]
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return home / "bin"


def test_fits_and_translates_in_a_folder_with_its_own_models(installed, tmp_path):
    folder, pyromt = tmp_path / "project", installed / "pyromt"
    (folder / "models").mkdir(parents=True)
    (folder / "models/__init__.py").write_text("raise ImportError('not the zoo')")
    edited = (ROOT / "models/micvae.py").read_text().replace("Share = 0.1", "Share = 0.25")
    (folder / "models/micvae.py").write_text(edited)
    where = "import pyromt.models.micvae as m, pyromt.analysis.codes; print(m.__file__)"
    assert run(installed / "python", "-c", where, cwd=folder).startswith(str(installed.parent))

    for model, mixture in (("micvae", 0.1), ("models/micvae.py", 0.25)):
        out = run(pyromt, "fit", model, "--steps=2", "--max-length=24", cwd=folder).strip()
        description = json.loads((folder / out / "settings.json").read_text())
        assert description["settings"]["mixture"] == mixture
        own = ["--model", model] if model != "micvae" else []
        lines = run(pyromt, "translate", out, *own, input="I see you.\n\nYou see.\n", cwd=folder)
        assert [bool(line) for line in lines.split("\n")] == [True, False, True, False]
