"""What a treebank has taught: words, classes for unknown ones, spellings, labels and chains."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from pyromt.data.actions import actions_of, spans_of
from pyromt.data.encoded import Encoded
from pyromt.data.symbols import FIRST_OUTPUT
from pyromt.data.trees import NO_TAG, Bracket, Tree

FEATURES = 9
_RARE_WORDS_FOR_A_CLASS = 10


@dataclass(frozen=True)
class TreeVocabulary:
    words: list[str]
    """Those seen twice. Their ids follow the classes'."""
    classes: list[str]
    """What stands for another word: its shape and ending, or its shape, or nothing."""
    features: dict[str, int]
    """Each feature of spelling that was seen twice, and how often."""
    labels: list[str]
    chains: list[list[int]]
    """The runs of labels that were seen over one span, from the top down."""

    @classmethod
    def learn(cls, trees: Sequence[Tree], size: int) -> TreeVocabulary:
        counts = Counter(word for tree in trees for word in tree.words)
        words = [word for word, count in counts.most_common(size) if count > 1]
        rare = Counter(each for word in counts.keys() - words for each in _classes(word))
        classes = {"", *(each for each, count in rare.items() if count >= _RARE_WORDS_FOR_A_CLASS)}
        features = Counter()
        for word, count in counts.items():
            features.update(dict.fromkeys(_features(word), count))
        labels = sorted({bracket.label for tree in trees for bracket in tree.brackets})
        chains = {chain for tree in trees for chain, _, _ in chains_of(tree.brackets)}
        return cls(
            words,
            sorted(classes),
            {feature: count for feature, count in features.items() if count > 1},
            labels,
            sorted([*map(labels.index, chain)] for chain in chains),
        )

    @classmethod
    def load(cls, serialised: bytes) -> TreeVocabulary:
        return cls(**json.loads(serialised))

    @property
    def serialised(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    def __len__(self) -> int:
        return FIRST_OUTPUT + len(self.classes) + len(self.words)

    @property
    def feature_counts(self) -> list[int]:
        """By id. 0 is padding, and the next ids stand for an unknown feature of each kind."""
        return [0] * (1 + FEATURES) + [*self.features.values()]

    def encode_words(self, sentences: Sequence[Sequence[str]]) -> Encoded:
        """For each word, its id and then the ids of its features."""
        types: dict[str, int] = {}
        text = Encoded.of([types.setdefault(w, len(types)) for w in words] for words in sentences)
        table = np.array([*map(self._ids, types)], np.int32).reshape(-1, 1 + FEATURES)
        return Encoded(table[text.ids], text.starts, text.lengths)

    def actions(self, tree: Tree) -> list[int]:
        """Empty if it has a label that is unknown."""
        labels = self._label_ids
        if any(bracket.label not in labels for bracket in tree.brackets):
            return []
        spans = ((labels[label], start, end) for label, start, end in tree.brackets)
        return actions_of(spans, [*map(self._word_id, tree.words)])

    def covers(self, tree: Tree) -> bool:
        """Whether it has only chains that were seen."""
        return all(chain in self._chains for chain, _, _ in chains_of(tree.brackets))

    def tree(self, actions: Sequence[int], words: Sequence[str] | None = None) -> Tree:
        """Without `words`, an unknown one is spelled as its class."""
        words = words or [self._spellings[a - FIRST_OUTPUT] for a in actions if a >= FIRST_OUTPUT]
        brackets = (Bracket(self.labels[label], *span) for label, *span in spans_of(actions))
        return Tree(tuple(words), (NO_TAG,) * len(words), tuple(brackets))

    def _ids(self, word: str) -> list[int]:
        features = enumerate(_features(word), 1)
        return [self._word_id(word), *(self._feature_ids.get(f, kind) for kind, f in features)]

    def _word_id(self, word: str) -> int:
        known = self._class_ids
        return self._word_ids.get(word) or next(known[c] for c in _classes(word) if c in known)

    @cached_property
    def _spellings(self) -> list[str]:
        return [f"<unk{each}>" for each in self.classes] + self.words

    @cached_property
    def _class_ids(self) -> dict[str, int]:
        return _numbered(self.classes, FIRST_OUTPUT)

    @cached_property
    def _word_ids(self) -> dict[str, int]:
        """With the classes as samples spell them, so that a sample keeps its probability."""
        return _numbered(self._spellings, FIRST_OUTPUT)

    @cached_property
    def _feature_ids(self) -> dict[str, int]:
        return _numbered(self.features, 1 + FEATURES)

    @cached_property
    def _label_ids(self) -> dict[str, int]:
        return _numbered(self.labels, 0)

    @cached_property
    def _chains(self) -> set[tuple[str, ...]]:
        return {tuple(self.labels[label] for label in chain) for chain in self.chains}


def chains_of(brackets: Iterable[tuple]) -> Iterable[tuple[tuple, int, int]]:
    """Collapses each unary chain into one bracket, whose label is a tuple."""
    for (start, end), run in groupby(brackets, lambda bracket: bracket[1:]):
        yield tuple(bracket[0] for bracket in run), start, end


def _numbered(names: Iterable[str], first: int) -> dict[str, int]:
    return {name: number for number, name in enumerate(names, first)}


def _shape(word: str) -> str:
    """Such as Xx for "Paris", and 9.9 for "12.50"."""
    kinds = (
        "X" if c.isupper() else "9" if c.isdigit() else c if c in "-.,'/" else "x" for c in word
    )
    return "".join(kind for kind, _ in groupby(kinds))[:4]


def _classes(word: str) -> tuple[str, ...]:
    shape = f":{_shape(word)}"
    return f"{shape}:{word[-2:].lower()}", f"{shape}:{word[-1:].lower()}", shape, ""


def _features(word: str) -> list[str]:
    lower = word.lower()
    parts = (
        lower,
        _shape(word),
        *(lower[:n] for n in (1, 2, 3)),
        *(lower[-n:] for n in (1, 2, 3, 4)),
    )
    return [f"{kind}{part}" for kind, part in enumerate(parts)]
