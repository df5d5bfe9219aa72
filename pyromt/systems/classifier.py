"""Classifying texts, for a system whose label depends on a selection of their words."""

import html
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pyromt.data.corpus import Corpus
from pyromt.data.encoded import Indices, group_by_length
from pyromt.data.examples import Examples, LabelVocabulary, names_of
from pyromt.data.labelled import WORD, Labelled, read_rows
from pyromt.data.symbols import PAD
from pyromt.data.text import Cleaned, File, check_aligned, clean_lines
from pyromt.errors import Diverged, UserError, name_lines
from pyromt.hardware import batch_budget
from pyromt.messages import log
from pyromt.nn.sharing import shared_work
from pyromt.systems.system import Metrics, System
from pyromt.train.options import Data

MOST_WORDS = 10_000
_LINES_AT_ONCE = 4096
_NEUTRAL = "2"


class Prediction(NamedTuple):
    """It prints with its rationale in brackets, and highlights it in a notebook."""

    label: str
    probability: float
    text: str
    gates: list[float]
    """One for each of `words`. The classifier never saw a word whose gate is 0."""

    @property
    def words(self) -> list[str]:
        return WORD.findall(self.text)

    def marked(self, start: str = "[", end: str = "]", plain: Callable[[str], str] = str) -> str:
        """The text, with each run of selected words between two marks."""
        parts, done = [], 0
        words = zip(WORD.finditer(self.text), self.gates, strict=True)
        for selected, run in groupby(words, lambda word: word[1] > 0):
            if selected:
                spans = [match.span() for match, _ in run]
                first, last = spans[0][0], spans[-1][1]
                parts += [plain(self.text[done:first]), start, plain(self.text[first:last]), end]
                done = last
        return "".join([*parts, plain(self.text[done:])])

    def __str__(self) -> str:
        return f"{self.label}\t{self.marked()}"

    def _repr_html_(self) -> str:
        return f"<b>{html.escape(self.label)}</b> {self.marked('<mark>', '</mark>', html.escape)}"


class Classifier(System):
    vocabulary: LabelVocabulary
    selects: Any = True

    Vocabulary = LabelVocabulary
    sides = ("LABELLED",)
    criterion = ("accuracy", 1)
    training_options: Any = {"batch_tokens": 1024, "warmup": 100, "validate_every": 200}  # noqa: RUF012
    demo_options: Any = {"steps": 400, "dropout": 0.1}  # noqa: RUF012

    @classmethod
    def corpora(cls, data: Data) -> tuple[Corpus, Corpus]:
        cls.check_files(data)
        if not data.train:
            return Examples.demo("train"), Examples.demo("valid")
        train, *valid = (Examples.read(file, data.encoding) for file in (*data.train, *data.valid))
        return train, valid[0] if valid else train.hold_out()

    def selection(self, x: Tensor) -> Any:
        """The distribution of the gates over words [B, T, pieces]."""
        raise NotImplementedError

    def labels(self, x: Tensor, z: Tensor) -> Any:
        raise NotImplementedError

    def classify(self, lines: Iterable[str]) -> list[Prediction | None]:
        """Each text's label under its likeliest gates, or None for a blank line."""
        return [*self.classifications(lines)]

    def classifications(self, lines: Iterable[str]) -> Iterator[Prediction | None]:
        """`classify`, as it goes."""
        texts, start = clean_lines(lines), 1
        while chunk := [*islice(texts, _LINES_AT_ONCE)]:
            for text, log_probs, gates in zip(chunk, *self._predict(chunk, start), strict=True):
                label = self.vocabulary.labels[log_probs.argmax()]
                chance = float(np.exp(log_probs.max()))
                yield Prediction(label, chance, text, gates) if gates else None
            start += len(chunk)

    def score(self, texts: Iterable[str], labels: Sequence[Any]) -> list[float]:
        """log p(label | text, its likeliest gates). It is -inf for a label that training lacked."""
        return self._judge(texts, labels)[0].tolist()

    def score_files(self, *files: File, encoding: str = "utf-8", **options: Any) -> list[float]:
        """A blank row keeps its place, and has 0."""
        rows = self._read(files, encoding, options)
        scores = iter(self.score(*_fields(rows)[:2]))
        return [next(scores) if row else 0.0 for row in rows]

    def evaluate(  # type: ignore
        self, texts: Iterable[str], labels: Sequence[Any], word_labels: Sequence[Sequence[str]] = ()
    ) -> Metrics:
        """Percentages. With sentiment trees' word labels, also of each kind that is kept."""
        scores, right, gates = self._judge(texts, labels)
        if not (known := np.isfinite(scores)).any():
            raise UserError(f"No label is one of training's: {', '.join(self.vocabulary.labels)}.")
        if not any(gates):
            raise UserError("Every text is blank.")
        metrics = {"accuracy": 100 * right.mean(), "nll": -scores[known].mean()}
        kept = np.concatenate(gates) > 0
        metrics["selected"] = 100 * np.mean([np.mean(np.array(each) > 0) for each in gates if each])
        if len(kinds := [kind for each in word_labels for kind in each]) == len(kept):
            neutral = np.array(kinds) == _NEUTRAL
            for name, words in {"sentiment_kept": ~neutral, "neutral_kept": neutral}.items():
                metrics |= {name: 100 * kept[words].mean()} if words.any() else {}
        return {name: float(value) for name, value in metrics.items()}

    def evaluate_files(self, *files: File, encoding: str = "utf-8", **options: Any) -> Metrics:
        return self.evaluate(*_fields(self._read(files, encoding, options)))

    def _read(
        self, files: Sequence[File], encoding: str, options: Iterable[str]
    ) -> list[Labelled | None]:
        self._refuse(options)
        return [row for file in files for row in read_rows(file, encoding)]

    def _judge(
        self, texts: Iterable[str], labels: Sequence[Any]
    ) -> tuple[np.ndarray, np.ndarray, list[list[float]]]:
        """Each label's log-probability, whether it is the likeliest, and the gates."""
        check_aligned(sides := [Cleaned.of(texts), names_of(labels)], ["the text", "the labels"])
        log_probs, gates = self._predict(sides[0])
        truth = self.vocabulary.encode_labels(sides[1]).ids - 1
        scores = np.where(truth < 0, -np.inf, log_probs[np.arange(len(truth)), truth])
        blank = np.array([not each for each in gates], bool)
        for fault, faulty in {"a label that training lacked": truth < 0, "no text": blank}.items():
            if faulty.any() and not faulty.all():
                where = name_lines((np.flatnonzero(faulty) + 1).tolist(), item="example")
                log.warning(f"Found {fault} in {where}.")
        return scores, (log_probs.argmax(1) == truth) & ~blank, gates

    def _predict(self, texts: list[str], first: int = 1) -> tuple[np.ndarray, list[list[float]]]:
        words, labels = self.vocabulary.encode_texts(texts), len(self.vocabulary.labels)
        if long := (np.flatnonzero(words.lengths > MOST_WORDS) + first).tolist():
            raise UserError(f"Past the limit of {MOST_WORDS:,} words: {name_lines(long)}.")
        log_probs, gates = np.full((len(texts), labels), -np.log(labels)), [[] for _ in texts]
        written: Indices = np.flatnonzero(words.lengths)
        for rows in group_by_length(words.lengths, batch_budget(self.device, 4096), written):
            with self.predicting(), shared_work():
                x = words.padded(rows).to(self.device)
                z = self.selection(x).mode if self.selects else (x[..., 0] != PAD).float()
                logits: Tensor = self.labels(x, z).logits
            if not torch.isfinite(logits).all():
                raise Diverged
            log_probs[rows] = logits.cpu().numpy()
            for row, each in zip(rows, z.tolist(), strict=True):
                gates[row] = each[: words.lengths[row]]
        return log_probs, gates


def _fields(rows: Sequence[Labelled | None]) -> tuple[Any, ...]:
    """The texts, their labels and their words' labels."""
    return tuple([row[field] for row in rows if row] for field in (1, 0, 2))
