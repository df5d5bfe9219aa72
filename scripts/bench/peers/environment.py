"""The peers' own virtual environment, which keeps them out of the project's dependencies."""

import subprocess
import sys
from pathlib import Path

TORCH = "torch==2.14.1"  # the newest that Eole accepts
EOLE = "eole==0.6.4"
CTRANSLATE2 = "ctranslate2==4.9.6"
EFLOMAL = "eflomal==2.0.0"
FASTCHRF = "fastchrf==0.2.1"
CHARTS = ("torch-struct==0.5", "supar==1.1.4")
# What Eole's trainer imports. Its declared requirements add servers, spaCy and audio codecs.
EOLE_IMPORTS = (
    "aiohttp==3.14.5",
    "huggingface_hub==2.10.0",
    "numpy==2.6.0",
    "pydantic==2.14.4",
    "pyonmttok==1.39.0",
    "pyyaml==6.0.5",
    "sacrebleu==2.6.0",
    "safetensors==0.8.0",
    "sentencepiece==0.2.3",
    "tokenizers==1.0.1",
    "torch-optimi==0.3.3",
)
# torch goes first and stays pinned, or pip may replace it.
INSTALLS = (
    (TORCH,),
    (TORCH, CTRANSLATE2, EFLOMAL, FASTCHRF, *EOLE_IMPORTS),
    ("--no-deps", EOLE, *CHARTS),
)


def python(folder: Path) -> Path:
    """Return the interpreter of the environment in `folder`, completing it first if need be."""
    folder = folder.absolute()
    interpreter = folder / "bin" / "python"
    receipt = folder / "installed.txt"
    wanted = "".join(" ".join(arguments) + "\n" for arguments in INSTALLS)
    if interpreter.exists() and receipt.exists() and receipt.read_text() == wanted:
        return interpreter
    receipt.unlink(missing_ok=True)
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    for arguments in INSTALLS:
        subprocess.run([interpreter, "-m", "pip", "install", "--quiet", *arguments], check=True)
    # Written last, so an interrupted installation is resumed rather than trusted.
    receipt.write_text(wanted)
    return interpreter
