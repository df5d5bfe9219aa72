"""A span CRF parser, trained by maximum likelihood on a treebank.

    p(t | x) = exp(sum of s(i, j, A) over the spans of t) / Z(x)

The parser of van Stigt (2019), with a chart that counts each tree once.
"""

from typing import Any

import pyro

from pyromt.data.batch import Batch
from pyromt.data.tree_vocabulary import TreeVocabulary
from pyromt.systems.parsing import TreeSystem

from ..guides.trees import ParserSettings, SpanParser


class CRFParser(TreeSystem):
    Settings = ParserSettings
    settings: ParserSettings

    def __init__(self, vocabulary: TreeVocabulary, **options: Any) -> None:
        super().__init__(vocabulary, **options)
        self.parser = SpanParser(vocabulary, self.settings)

    def model(self, batch: Batch) -> None:
        self.register()
        with pyro.plate("treebank", len(batch)):
            pyro.sample("y", self.parser(batch.source), obs=batch.target)
