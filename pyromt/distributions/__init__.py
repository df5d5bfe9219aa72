"""Pyro distributions over sentences, latent codes and gates."""

from pyromt.distributions.bag import BagOfWords
from pyromt.distributions.gumbel import GumbelOneHot
from pyromt.distributions.rectified import HardKuma, HardUniform, Rectified
from pyromt.distributions.words import Words

__all__ = ["BagOfWords", "GumbelOneHot", "HardKuma", "HardUniform", "Rectified", "Words"]
