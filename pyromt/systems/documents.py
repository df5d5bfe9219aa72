"""Translating and scoring whole documents, for any system whose network reads passages."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, ClassVar

import numpy as np
import pyro
from torch import Tensor

from pyromt.data.batch import Batch
from pyromt.data.context import Context, blank
from pyromt.data.contrastive import Case
from pyromt.data.corpus import Corpus
from pyromt.data.documents import WINDOW, Documents
from pyromt.data.encoded import Encoded, Indices
from pyromt.data.outline import Mark, Outline, marked, written
from pyromt.data.text import Cleaned, File, read_ids
from pyromt.distributions import Words
from pyromt.distributions.passages import InTurn
from pyromt.errors import Diverged, UserError
from pyromt.hardware import batch_budget
from pyromt.infer import ELBO
from pyromt.messages import log, quietly
from pyromt.metrics.translation import bleu_and_chrf
from pyromt.nn.output import Output
from pyromt.nn.passage_decoder import PassageDecoder
from pyromt.nn.passages import PassageNetwork
from pyromt.nn.sharing import shared_work
from pyromt.settings import Count
from pyromt.systems.lines import LineTranslator, Translation
from pyromt.systems.prediction import Pick, words_at
from pyromt.systems.recipe import DEMO_OPTIONS, TransformerSettings
from pyromt.systems.system import Metrics, System
from pyromt.systems.text import check_draws, perplexity
from pyromt.systems.translator import Translator
from pyromt.train.options import Data

WIDEST = 64
_VALIDATED_IN_TURN = 32


@dataclass(kw_only=True)
class DocumentSettings(TransformerSettings):
    window: Count = WINDOW
    """The most sentences in a passage, beyond which there is no context."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 2 <= self.window <= WIDEST:
            raise UserError(f"--window must be from 2 to {WIDEST} sentences.")

    def measure(self, corpus: Corpus) -> None:
        if isinstance(corpus, Documents):
            corpus.window = self.window

    def build(self, network: Callable[..., Any], vocabulary: int, **own: Any) -> Any:
        return network(vocabulary, self.shape, self.dropout, self.word_dropout, **own)


class DocumentTranslator(Translator):
    """Blank lines end documents, unless `documents` gives each line's id and any heading."""

    Settings: ClassVar[Any] = DocumentSettings
    settings: DocumentSettings
    network: PassageNetwork
    reads_documents = True
    demo_options = DEMO_OPTIONS

    reads_history: Any = True
    """Whether a sentence depends on earlier translations, and so must wait for them."""
    reach: Any = None
    """If it reads only so many sentences before, and none after."""

    @classmethod
    def corpora(cls, data: Data) -> tuple[Corpus, Corpus]:
        cls.check_files(data)
        if data.valid_documents and not data.valid:
            raise UserError("--valid-documents goes with --valid.")
        if not data.train:
            return Documents.demo("train"), Documents.demo("valid")
        train = Documents.read(*data.train, ids=data.documents, encoding=data.encoding)
        count = len(np.unique(train.marks[:, 0]))
        if count == 1 and not data.documents:
            log.warning("There are no blank lines or --documents, so the text is one document.")
        elif count == len(train):
            log.warning("Every line is a document of its own, so there is no context to learn.")
        if not data.valid:
            return train, train.hold_out()
        valid = Documents.read(*data.valid, ids=data.valid_documents, encoding=data.encoding)
        if data.documents and not data.valid_documents and not valid.marks[:, 0].any():
            log.warning("Without --valid-documents, the validation text is one document.")
        return train, valid

    @classmethod
    def inherited(cls, start: System) -> dict[str, Any]:
        """A sentence-level Transformer's run can start it."""
        if type(start.settings) is TransformerSettings:
            return {**vars(start.settings)}
        return super().inherited(start)

    def model(self, batch: Batch) -> None:
        self.register()
        with pyro.plate("sentences", len(batch)):
            pyro.sample("y", InTurn(self.words, batch.source, context_of(batch)), obs=batch.target)

    def words(self, source: Tensor, context: Context) -> Words:
        return Words(PassageDecoder(self.network, source, context), Output(self.network.embedding))

    def elbo(self) -> ELBO:
        return ELBO(*self.settings.smoothing("y", self.vocabulary))

    def score(
        self,
        sources: Iterable[str],
        targets: Iterable[str],
        samples: int = 64,
        documents: Sequence[str] | None = None,
    ) -> list[float]:
        """log p(target | its context) in nats, with the targets as history. A blank pair has 0."""
        check_draws(samples)
        sides = [Cleaned.of(sources), Cleaned.of(targets)]
        (lines, marks), scores = written(sides, documents), np.zeros(len(sides[0]))
        source, target = (side.select(lines) for side in self._encode(*sides))
        if len(lines):
            with self.predicting("float32"):
                outline = Outline(source, target, marks)
                scores[lines] = self._score_rows(outline, np.arange(len(lines)), samples)
        return scores.tolist()

    def score_files(self, *files: File, encoding: str = "utf-8", **options: Any) -> list[float]:
        return super().score_files(*files, encoding=encoding, **_with_ids(options, encoding))

    def evaluate(
        self,
        *sides: Sequence[str],
        documents: Sequence[str] | None = None,
        tokeniser: str | None = None,
        latent_samples: int = 64,
        **options: Any,
    ) -> Metrics:
        """Takes sources, then one or more references. Likelihoods use the first reference."""
        sources, *references = self._to_evaluate(sides, options)
        lines = written([sources, references[0]], documents)[0]
        outputs = self.translate(sources, documents=documents, **options)
        outputs, *kept = ([side[line] for line in lines] for side in (outputs, *references))
        nats = -sum(self.score(sources, references[0], latent_samples, documents))
        nll = nats / int(self.vocabulary.encode_all(kept[0]).lengths.sum())
        return bleu_and_chrf(outputs, kept, tokeniser) | {"nll": nll, "perplexity": perplexity(nll)}

    def evaluate_files(self, *files: File, encoding: str = "utf-8", **options: Any) -> Metrics:
        return super().evaluate_files(*files, encoding=encoding, **_with_ids(options, encoding))

    def validate(self, *sides: Sequence[str], documents: Sequence[str] | None = None) -> Metrics:
        if documents is not None and self.reads_history:  # cut up, to run side by side
            documents = [f"{n // _VALIDATED_IN_TURN} {each}" for n, each in enumerate(documents)]
        with quietly():
            return self.evaluate(*sides, documents=documents, latent_samples=16)

    def _source_chunks(
        self, lines: Iterator[str], ids: Iterable[str] | None, size: int
    ) -> Iterator[list]:
        """Whole documents."""
        chunk, document = [], None
        for (line,), mark in marked(zip(lines), ids):
            if mark and mark.document != document:
                if len(chunk) >= size:
                    yield chunk
                    chunk = []
                document = mark.document
            chunk.append((line, mark))
        yield from [chunk] * bool(chunk)

    def _translate_chunk(
        self, translator: LineTranslator, chunk: list[tuple[str, Mark | None]], first_number: int
    ) -> list[list[Translation]]:
        """The n-th sentences of all the documents go together. Their first outputs are history."""
        parts = translator.split([line for line, _ in chunk], first_number)
        marks = [mark for (_, mark), line in zip(chunk, parts, strict=True) for _ in line]
        found: list[Any] = [None] * len(marks)
        if not marks:
            return translator.joined(parts, found)
        history, used = blank(len(marks)), len(marks)
        outline = Outline(Encoded.of(chain(*parts)), history, np.array(marks))
        turns = (np.arange(len(marks)) - outline.firsts) * self.reads_history
        for rows in np.split(turns.argsort(kind="stable"), np.bincount(turns).cumsum()[:-1]):
            targets = partial(self._words_of, outline, rows, translator)
            outputs = replace(translator, targets=targets).translate_parts(
                outline.source.select(rows)
            )
            new = self.vocabulary.encode_all([each[0].text for each in outputs])
            if used + len(new.ids) > len(history.ids):  # by doubling, to keep the time linear
                history = replace(history, ids=np.resize(history.ids, 2 * (used + len(new.ids))))
            history.ids[used : used + len(new.ids)] = new.ids
            history.starts[rows], history.lengths[rows] = used + new.starts, new.lengths
            outline.target, used = history, used + len(new.ids)
            for row, each in zip(rows, outputs, strict=True):
                found[row] = each
        return translator.joined(parts, found)

    def _words_of(
        self,
        outline: Outline,
        rows: Indices,
        translator: LineTranslator,
        source: Tensor,
        chosen: Indices,
        pick: Pick,
        draws: int | None,
    ) -> Words:
        batch = Batch(
            source, context=outline.around(rows[chosen], self.settings.window, self.reach)
        )
        return words_at("y", self.model, batch, pick, draws)

    def _score_last(self, cases: list[Case]) -> list[float]:
        pairs = [pair for case in cases for pair in case]
        numbers = np.repeat(np.arange(len(cases)), sizes := [*map(len, cases)])
        source, target = self._encode(*zip(*pairs, strict=True))
        with self.predicting("float32"):
            outline = Outline(source, target, np.stack([numbers, numbers], 1))
            return self._score_rows(outline, np.cumsum(sizes) - 1, 64).tolist()

    def _score_rows(self, outline: Outline, rows: Indices, samples: int) -> np.ndarray:
        return self._by_batch(outline, rows, lambda batch: self._log_probs(batch, samples))

    def _by_batch(
        self, outline: Outline, rows: Indices, compute: Callable[[Batch], Tensor], draws: int = 1
    ) -> np.ndarray:
        """`compute` on the sentences in order, each in its passage."""
        lengths = np.maximum(outline.source.lengths, outline.target.lengths)[rows].clip(min=draws)
        groups = lengths.cumsum() // batch_budget(self.device, 1024)
        found = []
        for own in np.split(rows, np.flatnonzero(np.diff(groups)) + 1):
            context = outline.around(own, self.settings.window, self.reach)
            batch = Batch(outline.source.padded(own), outline.target.padded(own), context=context)
            with shared_work():
                found.append(compute(batch.to(self.device)).cpu().numpy())
        if not np.isfinite(results := np.concatenate(found)).all():
            raise Diverged
        return results.astype(float)

    def _log_probs(self, batch: Batch, samples: int) -> Tensor:
        return words_at("y", self.model, batch).log_prob(batch.pair[1])


def context_of(batch: Batch) -> Context:
    return batch.context or Context.none(batch.source, batch.target)


def _with_ids(options: dict[str, Any], encoding: str) -> dict[str, Any]:
    return options | {"documents": read_ids(options.get("documents"), encoding)}
