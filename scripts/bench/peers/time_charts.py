"""Seconds for each job on a batch of span scores, by torch-struct and supar. Run by trees.py."""

import json
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec
from statistics import median
from types import ModuleType

import torch
from torch_struct import TreeCRF

# supar's charts need only torch, but its packages import its parsers and their dependencies.
folder = find_spec("supar").submodule_search_locations[0]
for name, path in {"supar": folder, "supar.utils": f"{folder}/utils"}.items():
    sys.modules[name] = ModuleType(name)
    sys.modules[name].__path__ = [path]

from supar.structs import ConstituencyCRF  # noqa: E402

torch.distributions.Distribution.set_default_validate_args(False)
scores = torch.load(sys.argv[1])
labelled = scores[..., None].clone().requires_grad_()
fenced = torch.nn.functional.pad(scores, (1, 0, 0, 1)).requires_grad_()


def with_gradient(value: torch.Tensor, leaf: torch.Tensor) -> torch.Tensor:
    torch.autograd.grad(value.sum(), leaf)
    return value


JOBS = {
    "torch-struct": {
        "inside": lambda: with_gradient(TreeCRF(labelled).partition, labelled),
        "entropy": lambda: with_gradient(TreeCRF(labelled).entropy, labelled),
        "samples": lambda: TreeCRF(labelled).sample((8,)),
        "best": lambda: TreeCRF(labelled).argmax,
    },
    "supar": {  # its `sample` raises an AttributeError
        "inside": lambda: with_gradient(ConstituencyCRF(fenced).log_partition, fenced),
        "entropy": lambda: with_gradient(ConstituencyCRF(fenced).entropy, fenced),
        "best": lambda: ConstituencyCRF(fenced).argmax,
    },
}


def seconds(job: Callable) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


found = {
    peer: {name: median(seconds(job) for _ in range(9)) for name, job in jobs.items()}
    for peer, jobs in JOBS.items()
}
print(json.dumps({"seconds": found, "entropy": JOBS["supar"]["entropy"]().tolist()}))
