"""Trees to train on, with any plain text beside them."""

from collections.abc import Iterable, Iterator
from itertools import accumulate
from numbers import Integral
from typing import Any

import numpy as np

from pyromt.data.actions import REDUCE
from pyromt.data.batch import Batch
from pyromt.data.corpus import MAX_LENGTH, Corpus
from pyromt.data.demo import Split, sentences
from pyromt.data.encoded import Encoded, Indices
from pyromt.data.text import File, read_lines
from pyromt.data.transitions import MOST_OPEN, most_brackets
from pyromt.data.tree_vocabulary import TreeVocabulary
from pyromt.data.trees import MOST_WORDS, Tree, read_trees, tokens_of
from pyromt.data.vocabulary import DEFAULT_SIZE
from pyromt.errors import UserError


class Treebank(Corpus):
    """Its one side holds `Tree`s. A batch's source is words [B, T, ids], its target actions."""

    _item = "tree"

    def __init__(
        self,
        trees: Iterable[Tree | str],
        text: Iterable[str] | None = None,
        name: str = "the treebank",
    ) -> None:
        """`text` is tokenised sentences that have no trees."""
        self._hold([trees_of(trees)], name, None if text is None else {"source": _Text.of(text)})
        if not len(self):
            raise UserError("A treebank needs at least one tree.")

    @classmethod
    def read(  # type: ignore
        cls, *paths: File, source_text: File | None = None, encoding: str = "utf-8"
    ) -> Treebank:
        """Reads files and folders of trees, and a file of plain text."""
        text = source_text and _Text([*read_lines(source_text, encoding)], name=str(source_text))
        name = f"{paths[0]} and {len(paths) - 1:,} more" if len(paths) > 1 else str(*paths)
        return cls(read_trees(*paths, encoding=encoding), text or None, name)  # type: ignore

    @classmethod
    def demo(cls, split: Split = "train") -> Treebank:  # type: ignore
        """The trees of the synthetic corpus's English."""
        return cls([pair.tree for pair in sentences(split)], name="the synthetic demo corpus")

    @property
    def trees(self) -> list[Tree]:
        return self.sides[0]  # type: ignore

    def encode(self, vocabulary: Any = DEFAULT_SIZE, max_length: int = MAX_LENGTH) -> Treebank:
        """The vocabulary is learned from the trees alone, so adding text does not change it."""
        self._encoded = []
        _drop_long(self, [tree.words for tree in self.trees], max_length)
        if isinstance(vocabulary, Integral):
            vocabulary = TreeVocabulary.learn(self.trees, int(vocabulary))
        self._vocabulary, self._checked = vocabulary, False
        self._encoded = [
            vocabulary.encode_words([tree.words for tree in self.trees]),
            Encoded.of(map(vocabulary.actions, self.trees)),
        ]
        for text in self.monolingual.values():
            text.encode(vocabulary, max_length)
        return self

    def batches(self, *arguments: Any, **options: Any) -> Iterator[Batch]:
        """Trees that no model could give are dropped here, so that validation keeps them."""
        vocabulary = self.vocabulary
        if not self._checked:
            unseen = [not vocabulary.covers(tree) for tree in self.trees]
            self._drop(np.array(unseen), "labels that the vocabulary lacks")
            deep = [_too_deep(vocabulary.actions(tree), len(tree.words)) for tree in self.trees]
            self._drop(np.array(deep), "more brackets than a model may open")
            self._checked = True
        return super().batches(*arguments, **options)

    @property
    def _lengths(self) -> Indices:
        return self._encoded[0].lengths

    def _sources(self) -> Iterable[str]:
        return (tree.sentence for tree in self.trees)


class _Text(Corpus):
    """Plain text, in a treebank's vocabulary."""

    @classmethod
    def of(cls, text: Any) -> _Text:
        return text if isinstance(text, _Text) else cls(text, name="the text")

    def encode(self, vocabulary: Any = None, max_length: int = MAX_LENGTH) -> _Text:
        words = [*map(tokens_of, self.sides[0], self._line_numbers.tolist(), strict=True)]
        self._encoded = [vocabulary.encode_words(words)]
        _drop_long(self, words, max_length)
        return self


def trees_of(trees: Iterable[Tree | str]) -> list[Tree]:
    if isinstance(trees, str | Tree):
        raise UserError("Pass a list of trees, such as [tree] or read_trees(path).")
    return [*map(Tree.of, trees)]


def _drop_long(corpus: Corpus, words: list[tuple[str, ...]], max_length: int) -> None:
    limit = min(max_length, MOST_WORDS)
    corpus._drop(np.array([len(each) > limit for each in words]), f"over {limit} words")


def _too_deep(actions: list[int], words: int) -> bool:
    depth = max(accumulate((action < 0) - (action == REDUCE) for action in actions))
    return depth > MOST_OPEN or actions.count(REDUCE) > most_brackets(words)
