"""A Pyro model zoo for latent-variable machine translation."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from analysis.report.job import report
    from pyromt.data.batch import Batch
    from pyromt.data.contrastive import read_contrastive
    from pyromt.data.corpus import Corpus
    from pyromt.data.documents import Documents
    from pyromt.data.examples import Examples
    from pyromt.data.treebank import Treebank
    from pyromt.data.trees import Tree, read_trees
    from pyromt.decode.mbr import mbr
    from pyromt.errors import UserError
    from pyromt.metrics.alignment import aer
    from pyromt.systems.zoo import catalogue, find
    from pyromt.train.align import align, alignments
    from pyromt.train.job import fit
    from pyromt.train.run import load, save

__all__ = [
    "Batch",
    "Corpus",
    "Documents",
    "Examples",
    "Tree",
    "Treebank",
    "UserError",
    "aer",
    "align",
    "alignments",
    "catalogue",
    "find",
    "fit",
    "load",
    "mbr",
    "read_contrastive",
    "read_trees",
    "report",
    "save",
]

# In a checkout, models/, guides/ and analysis/ lie beside this package, not inside it.
if not (Path(__file__).parent / "models").is_dir():
    __path__.append(str(Path(__file__).parent.parent))

# Imported on first use, so that `pyromt --help` does not wait for torch.
_HOMES = {
    "Batch": "data.batch",
    "Corpus": "data.corpus",
    "Documents": "data.documents",
    "Examples": "data.examples",
    "Tree": "data.trees",
    "Treebank": "data.treebank",
    "UserError": "errors",
    "aer": "metrics.alignment",
    "align": "train.align",
    "alignments": "train.align",
    "catalogue": "systems.zoo",
    "find": "systems.zoo",
    "fit": "train.job",
    "load": "train.run",
    "mbr": "decode.mbr",
    "read_contrastive": "data.contrastive",
    "read_trees": "data.trees",
    "report": "analysis.report.job",
    "save": "train.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pyromt' has no attribute {name!r}")
    return getattr(import_module(f"pyromt.{_HOMES[name]}"), name)
