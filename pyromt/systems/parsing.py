"""What every system of trees shares: treebanks in, and a parser that gives a tree a line."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pyromt.data.actions import trimmed
from pyromt.data.batch import Batch
from pyromt.data.corpus import Corpus
from pyromt.data.encoded import Encoded, Indices, group_by_length
from pyromt.data.text import File, clean_lines
from pyromt.data.tree_vocabulary import TreeVocabulary
from pyromt.data.treebank import Treebank, trees_of
from pyromt.data.trees import MOST_WORDS, Tree, read_trees, tokens_of
from pyromt.errors import Diverged, UserError, name_lines
from pyromt.hardware import batch_budget
from pyromt.messages import log
from pyromt.metrics.brackets import bracket_scores
from pyromt.systems.system import Metrics, System
from pyromt.train.options import Data

Sentence = tuple[str, ...]

_LINES_AT_ONCE = 2000


class TreeSystem(System):
    vocabulary: TreeVocabulary
    parser: nn.Module
    """From words [..., T, ids] to a distribution over their trees' actions."""

    Vocabulary = TreeVocabulary
    sides = ("TREES",)
    criterion = ("f1", 1)
    training_options: Any = {"batch_tokens": 512, "warmup": 200, "validate_every": 250}  # noqa: RUF012
    demo_options: Any = {"width": 32, "layers": 1, "steps": 300, "warmup": 30}  # noqa: RUF012

    @classmethod
    def corpora(cls, data: Data) -> tuple[Corpus, Corpus]:
        if data.target_text:
            raise UserError("Sentences without trees go in --source-text, not --target-text.")
        if not data.train:
            return Treebank.demo("train"), Treebank.demo("valid")
        trees = Treebank.read(*data.train, source_text=data.source_text, encoding=data.encoding)
        valid = Treebank.read(*data.valid, encoding=data.encoding) if data.valid else None
        return trees, valid or trees.hold_out()

    def parse(self, lines: Iterable[str], **options: Any) -> list[Tree | None]:
        """The best tree of each tokenised sentence, or None for a blank line."""
        return [*self.parses(lines, **options)]

    def parses(self, lines: Iterable[str], **options: Any) -> Iterator[Tree | None]:
        """`parse`, as it goes."""
        parse, numbered = self._parsing(**options), enumerate(clean_lines(lines), 1)
        while chunk := [*islice(numbered, _LINES_AT_ONCE)]:
            sentences = [tokens_of(line, number) for number, line in chunk]
            self._check_lengths(sentences, chunk[0][0])
            trees = iter(parse([*filter(None, sentences)]))
            yield from (next(trees) if words else None for words in sentences)

    def score(self, trees: Iterable[Tree | str]) -> list[float]:
        """log q(tree | its words) in nats. It is -inf for labels that training never saw."""
        return self._score_trees(trees, lambda words: self.parser(words))

    def score_files(self, *files: File, encoding: str = "utf-8", **options: Any) -> list[float]:
        options.pop("trees", None)  # it scores nothing else
        self._refuse(options)
        return self.score(read_trees(*files, encoding=encoding))

    def evaluate(self, trees: Iterable[Tree | str], **options: Any) -> Metrics:  # type: ignore
        """Labelled bracket scores of the parser's best trees."""
        self._refuse(options)
        gold = self._gold(trees)
        return bracket_scores(self._best([tree.words for tree in gold]), gold)

    def evaluate_files(self, *files: File, encoding: str = "utf-8", **options: Any) -> Metrics:
        return self.evaluate(read_trees(*files, encoding=encoding), **options)

    def _parsing(self, **options: Any) -> Callable[[Sequence[Sentence]], list[Tree]]:
        self._refuse(options)
        return self._best

    def _best(self, sentences: Sequence[Sentence]) -> list[Tree]:
        trees: list[Any] = [None] * len(sentences)
        with self.predicting():
            for rows, words in self._in_batches(sentences):
                best = trimmed(self.parser(words).mode).tolist()
                for row, actions in zip(rows, best, strict=True):
                    trees[row] = self.vocabulary.tree(actions, sentences[row])
        return trees

    def _score_trees(
        self, trees: Iterable[Tree | str], given: Callable[[Tensor], Any]
    ) -> list[float]:
        trees = self._gold(trees)
        scores = np.full(len(trees), -np.inf)
        known = {n: actions for n, t in enumerate(trees) if (actions := self.vocabulary.actions(t))}
        actions, places = Encoded.of(known.values()), np.array([*known], int)
        with self.predicting("float32"):
            for rows, words in self._in_batches([trees[place].words for place in places]):
                value = actions.padded(rows).to(self.device)
                scores[places[rows]] = given(words).log_prob(value).tolist()
        if np.isnan(scores).any():
            raise Diverged
        return scores.tolist()

    def _gold(self, trees: Iterable[Tree | str]) -> list[Tree]:
        gold = trees_of(trees)
        self._check_lengths([tree.words for tree in gold], item="tree")
        return gold

    def _in_batches(self, sentences: Sequence[Sentence]) -> Iterator[tuple[Indices, Tensor]]:
        words = self.vocabulary.encode_words(sentences)
        costs = words.lengths * (1 + words.lengths // 64)  # a chart grows with the square
        for rows in group_by_length(costs, batch_budget(self.device, 2048)):
            yield rows, words.padded(rows).to(self.device)

    def _check_lengths(
        self, sentences: Sequence[Sentence], first: int = 1, item: str = "line"
    ) -> None:
        lengths = np.array([*map(len, sentences)])
        if refused := (np.flatnonzero(lengths > MOST_WORDS) + first).tolist():
            where = name_lines(refused, item=item)
            raise UserError(
                f"Past the limit of {MOST_WORDS} words: {where}. Split it into sentences."
            )
        if long := (np.flatnonzero(lengths > self.settings.max_length) + first).tolist():
            where = name_lines(long, item=item)
            log.warning(
                f"Past the model's {self.settings.max_length} words, and taken whole: {where}."
            )


def plain_text(batch: Batch) -> Tensor | None:
    """A batch's sentences that have no trees, as [B, 1, T, ids] to leave room for draws."""
    words = batch.source if batch.target is None else batch.monolingual.get("source")
    return None if words is None else torch.unsqueeze(words, 1)
