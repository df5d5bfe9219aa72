"""The ELBO, the terms that extend it, and the optimiser."""

from pyromt.infer.constraints import Constraint, FreeBits, MinimumRate
from pyromt.infer.elbo import ELBO, EnumELBO
from pyromt.infer.estimators import PPO, Entropy, ScoreFunction
from pyromt.infer.loss import Loss, NotFinite
from pyromt.infer.mixtures import SampleComponent
from pyromt.infer.objective import Objective, Site, Term
from pyromt.infer.optimiser import FusedAdamW
from pyromt.infer.softmaxes import SoftmaxConstraint
from pyromt.infer.support import SumSupport
from pyromt.infer.terms import AggregateKL, Annealing, BagOfWordsTerm, Extra, LabelSmoothing

__all__ = [
    "ELBO",
    "PPO",
    "AggregateKL",
    "Annealing",
    "BagOfWordsTerm",
    "Constraint",
    "Entropy",
    "EnumELBO",
    "Extra",
    "FreeBits",
    "FusedAdamW",
    "LabelSmoothing",
    "Loss",
    "MinimumRate",
    "NotFinite",
    "Objective",
    "SampleComponent",
    "ScoreFunction",
    "Site",
    "SoftmaxConstraint",
    "SumSupport",
    "Term",
]
