"""Parsers q(t | x): a span CRF, and a discriminative RNNG. Both read words by their spelling."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from pyromt.data.symbols import PAD
from pyromt.data.transitions import MOST_OPEN
from pyromt.data.tree_vocabulary import TreeVocabulary
from pyromt.distributions.chart import packed_spans
from pyromt.distributions.derivations import ChartDerivations, Derivations, Transitions
from pyromt.distributions.trees import TreeCRF
from pyromt.nn.layers import Dropout
from pyromt.nn.spans import Reader, SpanScores
from pyromt.nn.stack import Change, Composing, StackNetwork, Terminals
from pyromt.settings import Count, Share
from pyromt.systems.system import SystemSettings

Guide = Literal["crf", "rnng"]


@dataclass(kw_only=True)
class ParserSettings(SystemSettings):
    max_length: Count = 256
    """Words a sentence. Training drops longer ones."""
    width: Count = 128
    """Of the parser's word vectors, and of each of its LSTMs."""
    layers: Count = 2
    """Of the bidirectional LSTM that reads the sentence."""
    dropout: Share = 0.3
    """In the parser."""


@dataclass(kw_only=True)
class StackSettings(ParserSettings):
    composition: Composing = "basic"
    """How a finished constituent becomes a vector. Attention trains more slowly."""
    stack_layers: Count = 1
    """Of the stack LSTM."""


class Parser(nn.Module):
    def __init__(self, vocabulary: TreeVocabulary, settings: ParserSettings) -> None:
        super().__init__()
        self.reader = Reader(vocabulary.feature_counts, settings.width, settings.layers)
        self.dropout = Dropout(settings.dropout)

    def forward(self, words: Tensor, noisy: bool = True, proposing: bool = False) -> Derivations:
        """For ids [..., T, 1 + features]. Only a `noisy` parser has dropout in training.

        `proposing` asks for the distribution that suits importance sampling.
        """
        dropout = self.dropout if noisy else nn.Identity()
        forget = noisy and self.training and self.dropout.rate > 0
        vectors, gaps = self.reader(words.reshape(-1, *words.shape[-2:]), dropout, forget)
        return self._trees(words[..., 0], vectors, gaps, dropout, proposing)

    def _trees(
        self, words: Tensor, vectors: Tensor, gaps: Tensor, dropout: Change, proposing: bool
    ) -> Derivations:
        raise NotImplementedError


class SpanParser(Parser):
    kind: Guide = "crf"

    def __init__(self, vocabulary: TreeVocabulary, settings: ParserSettings) -> None:
        super().__init__(vocabulary, settings)
        self.chains = vocabulary.chains
        self.scores = SpanScores(2 * settings.width, 2 * settings.width, 1 + len(self.chains))

    def _trees(
        self, words: Tensor, vectors: Tensor, gaps: Tensor, dropout: Change, proposing: bool
    ) -> Derivations:
        with self.reader.precision():
            scores = self.scores(dropout(gaps), *packed_spans(words.shape[-1], words.device))
        crf = TreeCRF(scores.to(gaps.dtype), (words != PAD).sum(-1).flatten(), packed=True)
        return ChartDerivations(crf, words, self.chains)


class TransitionParser(Parser):
    """Its buffer is the gap before the next word, which has read the sentence from both ends."""

    kind: Guide = "rnng"
    proposal_sharpness, most_open = 0.8, MOST_OPEN

    def __init__(self, vocabulary: TreeVocabulary, settings: StackSettings) -> None:
        super().__init__(vocabulary, settings)
        width, labels = settings.width, len(vocabulary.labels)
        self.item = nn.Linear(3 * width, width)
        self.network = StackNetwork(
            labels, width, 2 * width, settings.stack_layers, settings.composition
        )

    def _trees(
        self, words: Tensor, vectors: Tensor, gaps: Tensor, dropout: Change, proposing: bool
    ) -> Derivations:
        items = self.item(dropout(torch.cat([vectors, gaps[:, 1:]], -1)))
        sharpness = self.proposal_sharpness if proposing else 1.0
        terminals = Terminals(items, gaps)
        return Transitions(self.network, terminals, words, dropout, sharpness, self.most_open)
