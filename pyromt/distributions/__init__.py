"""Pyro distributions over sentences and latent codes."""

from pyromt.distributions.bag import BagOfWords
from pyromt.distributions.gumbel import GumbelOneHot
from pyromt.distributions.words import Words

__all__ = ["BagOfWords", "GumbelOneHot", "Words"]
