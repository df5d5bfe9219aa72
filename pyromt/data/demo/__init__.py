"""A synthetic English-German corpus that knows its own links, trees, register and antecedents.

It is generated from fixed seeds, so tests can show that a model recovers a known truth with no
download. Scores on it say nothing about quality on real text.
"""

from .corpus import Document, Section, Split, documents, sentences
from .lexicon import Register
from .phrases import Pair
from .register import register_of

__all__ = [
    "Document",
    "Pair",
    "Register",
    "Section",
    "Split",
    "documents",
    "register_of",
    "sentences",
]
