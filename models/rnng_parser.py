"""The discriminative RNNG, trained by maximum likelihood on a treebank.

    a_i ~ p(a_i | a_<i, x)        OPEN(X), SHIFT or REDUCE, among those that are legal

Dyer et al. (2016). It parses greedily.
"""

from typing import Any

import pyro

from pyromt.data.batch import Batch
from pyromt.data.tree_vocabulary import TreeVocabulary
from pyromt.systems.parsing import TreeSystem

from ..guides.trees import StackSettings, TransitionParser


class RNNGParser(TreeSystem):
    Settings = StackSettings
    settings: StackSettings

    def __init__(self, vocabulary: TreeVocabulary, **options: Any) -> None:
        super().__init__(vocabulary, **options)
        self.parser = TransitionParser(vocabulary, self.settings)

    def model(self, batch: Batch) -> None:
        self.register()
        with pyro.plate("treebank", len(batch)):
            pyro.sample("y", self.parser(batch.source), obs=batch.target)
