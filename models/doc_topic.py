"""Section topics, found by LDA, as a side constraint or as a cache of words.

    k   = the likeliest topic of the section's source
    token:  y_s ~ p(y_s | k x_s)
    cache:  y_t ~ g p(y_t | x_s, y_<t) + (1 - g) p_cache(y_t | k's target words, recent words)

Dobreva, Zhou and Bawden (2020), with the cache of Kuang et al. (2018). Recent words are those of
the section's earlier translations in the passage.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pyromt.data.context import Context
from pyromt.data.corpus import Corpus
from pyromt.data.documents import Documents
from pyromt.data.encoded import Encoded, Indices
from pyromt.data.symbols import BOS
from pyromt.data.vocabulary import Vocabulary
from pyromt.distributions import Words
from pyromt.errors import UserError
from pyromt.nn.passage_decoder import PassageDecoder
from pyromt.nn.passages import Pass, PassageNetwork
from pyromt.nn.word_cache import CachedOutput, CacheScorer
from pyromt.settings import Count
from pyromt.systems.documents import DocumentSettings, DocumentTranslator
from pyromt.systems.topics import Topics


@dataclass(kw_only=True)
class TopicSettings(DocumentSettings):
    use: Literal["token", "cache"] = "token"
    """A token before each source sentence, or a cache of the topic's words and of recent ones."""
    topics: Count = 100
    """In each language."""
    over: Literal["sections", "documents"] = "sections"
    """What has a topic. A document with no headings is one section."""
    cached: Count = 100
    """Pieces in each of the two caches."""


class WithToken(PassageNetwork):
    def __init__(self, *arguments: Any, topics: int, find: Callable[[Context], Indices]) -> None:
        super().__init__(*arguments)
        self.tokens, self.find = nn.Parameter(torch.randn(topics, self.shape.width) / 8), find

    def arrange(self, context: Context) -> tuple[Context, Indices]:
        lengths = context.source.lengths
        ids = np.insert(context.source.joined(), lengths.cumsum() - lengths, BOS)
        return super().arrange(replace(context, source=Encoded.end_to_end(ids, lengths + 1)))

    def source_inputs(self, run: Pass) -> Tensor:
        words, first = super().source_inputs(run), run.text.layout.positions[:, None] == 0
        topics = F.embedding(run.text.by_row(self.find(run.context)), self.tokens)
        return words + (first * topics * self.shape.width**0.5).to(words)


class DocTopic(DocumentTranslator):
    Settings = TopicSettings
    settings: TopicSettings
    demo_options = DocumentTranslator.demo_options | {"topics": 8}

    def __init__(self, vocabulary: Vocabulary, **options: Any) -> None:
        super().__init__(vocabulary, **options)
        settings, size = self.settings, len(vocabulary)
        self.topics, self.reads_history = Topics(settings.topics, size), settings.use == "cache"
        if self.reads_history:
            self.network = settings.build(PassageNetwork, size)
            self.scorer, self._listed = CacheScorer(settings.shape.width), None
        else:
            self.network = settings.build(
                WithToken, size, topics=settings.topics, find=self._topics
            )
            self.reach = 0

    def study(self, corpus: Corpus) -> None:
        if not isinstance(corpus, Documents):
            raise UserError("Topics are found in `Documents`.")
        if not self.topics.fitted:
            parts = corpus.outline.parts(sections=self.settings.over == "sections")
            self.topics.fit(parts, both_sides=self.reads_history)

    def words(self, source: Tensor, context: Context) -> Words:
        if not self.reads_history:
            return super().words(source, context)
        lists = partial(self._cached_words, source, context)
        output = CachedOutput(self.network.embedding, scorer=self.scorer, lists=lists)
        return Words(PassageDecoder(self.network, source, context.alone()), output)

    def _topics(self, context: Context) -> Indices:
        return self.topics.of(getattr(context, self.settings.over))

    def _cached_words(self, source: Tensor, context: Context, target: Tensor | None) -> Tensor:
        room, topics = self.settings.cached, self._topics(context)
        context = context.filled(source, target)
        self._listed = of_topics, is_content = self._listed or self.topics.target_words(room)
        lists = []
        for row in context.own.tolist():
            earlier = range(row - context.places[row], row)
            same = [n for n in earlier if context.sections[n] is context.sections[row]]
            words = context.target.select(np.array(same, np.int64)).joined()[::-1]
            recent = [*dict.fromkeys(words[is_content[words]].tolist())][:room]
            lists.append([*dict.fromkeys([*of_topics[topics[row]].tolist(), *recent])])
        return Encoded.of(lists).padded(np.arange(len(lists))).to(source.device, non_blocking=True)
