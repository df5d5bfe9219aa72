"""Pyro distributions over sentences, words, latent codes and gates."""

from pyromt.distributions.bag import BagOfWords
from pyromt.distributions.gumbel import GumbelOneHot
from pyromt.distributions.lexical import SoftmaxWord, TableWord
from pyromt.distributions.mixture import GaussianMixture
from pyromt.distributions.rectified import HardKuma, HardUniform, Rectified
from pyromt.distributions.sparse import SparseMAP, Sparsemax, TopKSparsemax
from pyromt.distributions.structures import Bits, Categories, Trees
from pyromt.distributions.trees import TreeCRF
from pyromt.distributions.words import Words

__all__ = [
    "BagOfWords",
    "Bits",
    "Categories",
    "GaussianMixture",
    "GumbelOneHot",
    "HardKuma",
    "HardUniform",
    "Rectified",
    "SoftmaxWord",
    "SparseMAP",
    "Sparsemax",
    "TableWord",
    "TopKSparsemax",
    "TreeCRF",
    "Trees",
    "Words",
]
