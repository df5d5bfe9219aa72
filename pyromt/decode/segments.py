"""Cutting a line that is past a model's length into parts that are not."""

import re

from pyromt.data.symbols import EOS
from pyromt.data.vocabulary import Vocabulary

_SENTENCE_END = re.compile(r"(?<=[.!?।॥؟።])\s+|(?<=[。！？])")


def segments(line: str, vocabulary: Vocabulary, max_length: int) -> list[list[int]]:
    """Its sentences; one that is still too long is cut between words where possible."""
    parts, room = [], max(1, max_length - 1)
    for ids in vocabulary.encode([text for text in _SENTENCE_END.split(line) if text.strip()]):
        start, end = 0, len(ids) - 1
        while start < end:
            stop = min(start + room, end)
            if stop < end:
                word_starts = (i for i in range(stop, start, -1) if vocabulary.starts_word(ids[i]))
                stop = next(word_starts, stop)
            parts.append([*ids[start:stop], EOS])
            start = stop
    return parts
