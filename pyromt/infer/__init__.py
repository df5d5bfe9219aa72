"""The ELBO, the terms that extend it, and the optimiser."""

from pyromt.infer.elbo import ELBO, NotFinite
from pyromt.infer.objective import Objective, Site, Term
from pyromt.infer.optimiser import FusedAdamW
from pyromt.infer.terms import (
    AggregateKL,
    Annealing,
    BagOfWordsTerm,
    LabelSmoothing,
    ScoreFunction,
)

__all__ = [
    "ELBO",
    "AggregateKL",
    "Annealing",
    "BagOfWordsTerm",
    "FusedAdamW",
    "LabelSmoothing",
    "NotFinite",
    "Objective",
    "ScoreFunction",
    "Site",
    "Term",
]
