"""A classifier's corpus and vocabulary."""

import base64
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from pyromt.data.corpus import MAX_LENGTH, Corpus
from pyromt.data.demo import Split, documents
from pyromt.data.demo.lexicon import TOPICS
from pyromt.data.encoded import Encoded
from pyromt.data.labelled import WORD, Labelled, read_labelled
from pyromt.data.symbols import PAD, UNK
from pyromt.data.text import Cleaned, File
from pyromt.data.vocabulary import DEFAULT_SIZE, Vocabulary
from pyromt.errors import UserError

MOST_LABELS = 10_000
_PIECES = 6


@dataclass(frozen=True)
class LabelVocabulary:
    pieces: Vocabulary
    labels: list[str]

    @classmethod
    def learn(cls, texts: Sequence[str], labels: Iterable[str], size: int) -> LabelVocabulary:
        if not 2 <= len(distinct := sorted({*labels})) <= MOST_LABELS:
            raise UserError(
                f"Training needs from 2 to {MOST_LABELS:,} labels, not {len(distinct):,}."
            )
        spaced = [" ".join(WORD.findall(text.lower())) for text in texts]
        return cls(Vocabulary.learn(spaced, size), distinct)

    @classmethod
    def load(cls, serialised: bytes) -> LabelVocabulary:
        saved = json.loads(serialised)
        return cls(Vocabulary(base64.b64decode(saved["pieces"])), saved["labels"])

    @property
    def serialised(self) -> bytes:
        pieces = base64.b64encode(self.pieces.serialised).decode()
        return json.dumps({"labels": self.labels, "pieces": pieces}).encode()

    def __len__(self) -> int:
        return len(self.pieces)

    def encode_texts(self, texts: Iterable[str]) -> Encoded:
        """For each word, its first few pieces in lower case."""
        types: dict[str, int] = {}
        words = Encoded.of(
            [types.setdefault(word.lower(), len(types)) for word in WORD.findall(text)]
            for text in texts
        )
        table = np.full((len(types), _PIECES), PAD, np.int32)
        for row, ids in zip(table, self.pieces.encode([*types]), strict=True):
            kept = ids[:-1][:_PIECES] or [UNK]
            row[: len(kept)] = kept
        return Encoded(table[words.ids], words.starts, words.lengths)

    def encode_labels(self, labels: Iterable[str]) -> Encoded:
        """They count from 1, and an unknown one is 0."""
        numbers = {label: number for number, label in enumerate(self.labels, 1)}
        return Encoded.of([numbers.get(label, 0)] for label in labels)


class Examples(Corpus):
    """Texts and labels. A batch's source is words [B, T, pieces], and its target labels [B, 1]."""

    _item = "example"

    def __init__(
        self, texts: Sequence[str], labels: Sequence[Any], name: str = "the corpus"
    ) -> None:
        super().__init__(texts, names_of(labels), name=name)

    @classmethod
    def of(cls, examples: Sequence[Labelled], name: str) -> Examples:
        return cls([each.text for each in examples], [each.label for each in examples], name)

    @classmethod
    def read(cls, file: File, encoding: str = "utf-8") -> Examples:  # type: ignore
        return cls.of(read_labelled(file, encoding), str(file))

    @classmethod
    def demo(cls, split: Split = "train") -> Examples:  # type: ignore
        """Synthetic sentences, labelled with the topic that one of their nouns belongs to."""
        nouns = {name: {n.english for n in (*t.things, *t.places)} for name, t in TOPICS.items()}
        found = [
            Labelled(section.topic, pair.english)
            for document in documents(split)
            for section in document.sections
            for pair in section.pairs
            if nouns[section.topic] & {*pair.english.split()}
        ]
        return cls.of(found, "the synthetic demo corpus")

    def encode(self, vocabulary: Any = DEFAULT_SIZE, max_length: int = MAX_LENGTH) -> Examples:
        if isinstance(vocabulary, Integral):
            vocabulary = LabelVocabulary.learn(*self.sides, size=int(vocabulary))
        texts, labels = self.sides
        self._vocabulary = vocabulary
        self._encoded = [vocabulary.encode_texts(texts), vocabulary.encode_labels(labels)]
        self._drop(self._encoded[1].ids == 0, "a label that training lacks")
        self._drop(self._lengths > max_length, f"over {max_length:,} words (--max-length)")
        return self


def names_of(labels: Sequence[Any]) -> Cleaned:
    """Labels are text, even if Python gave numbers."""
    return Cleaned.of(labels if isinstance(labels, str) else map(str, labels))
