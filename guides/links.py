"""Scores for every link between two sentences."""

import math

import torch
from torch import Tensor, nn

from pyromt.data.symbols import PAD
from pyromt.nn.recurrent import BiLSTM


class Reader(nn.Module):
    """One language's own embeddings, each with its context added."""

    def __init__(self, vocabulary: int, width: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, width)
        self.context = BiLSTM(width, math.ceil(width / 2))
        nn.init.normal_(self.embedding.weight, std=0.1)

    def forward(self, ids: Tensor) -> Tensor:
        words = self.embedding(ids)
        return words + self.context(words, ids != PAD)[..., : words.shape[-1]]


class LinkScores(nn.Module):
    """[B, N, M]: what the words' states say of a link, plus what the model's lexicon says.

    The lexicon's logit for y_j given x_i is most of a link's true log-odds. A guide that must find
    it alone takes many times longer to learn.
    """

    def __init__(self, vocabulary: int, width: int) -> None:
        super().__init__()
        self.from_source, self.from_target = nn.Linear(width, width), nn.Linear(width, width)
        self.lexicon_weight = nn.Parameter(torch.ones(()))
        self.normalisers = nn.Parameter(torch.zeros(vocabulary))
        nn.init.zeros_(self.from_target.weight)

    def forward(
        self, source: Tensor, target: Tensor, lexicon: Tensor, source_ids: Tensor
    ) -> Tensor:
        in_context = self.from_target(target) @ self.from_source(source).mT
        normalisers = self.normalisers.take(source_ids)[:, None]
        return in_context + self.lexicon_weight * lexicon + normalisers
