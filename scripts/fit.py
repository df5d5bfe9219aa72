"""`python scripts/fit.py ...` is `pyromt fit ...`, and needs only the dependencies installed."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from pyromt.cli.main import main

main(["fit", *sys.argv[1:]])
