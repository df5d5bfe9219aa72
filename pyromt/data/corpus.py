"""Training text: aligned sides, optional monolingual text, and their vocabulary."""

import copy
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pyromt.data.batch import Batch
from pyromt.data.demo import Split, sentences
from pyromt.data.encoded import Encoded, Indices, group_by_length
from pyromt.data.stored import Stored, digest_of, is_large, remembered
from pyromt.data.text import Cleaned, File, check_aligned, read_aligned
from pyromt.data.vocabulary import DEFAULT_SIZE, Vocabulary, sample_of
from pyromt.errors import UserError, name_lines
from pyromt.messages import log

MAX_LENGTH = 256


class Corpus:
    """One or two aligned sides, and any monolingual text under "source" or "target".

    A pair with a blank side is dropped, with a warning. Unless `encode` is called first, the
    text is encoded with the defaults when its vocabulary or its batches are first asked for.
    """

    _item = "line"

    def __init__(
        self,
        *sides: Sequence[str],
        monolingual: Mapping[str, Corpus] | None = None,
        name: str = "the corpus",
    ) -> None:
        if len(sides) not in (1, 2):
            raise UserError(f"A corpus has a source and a target, or one side; not {len(sides)}.")
        held = [side if isinstance(side, Stored) else Cleaned.of(side) for side in sides]
        self._hold(held, name, monolingual)
        check_aligned(self.sides, ["the source", "the target"][: len(sides)])
        self._drop_blank()

    @classmethod
    def read(
        cls,
        *files: File,
        source_text: File | None = None,
        target_text: File | None = None,
        encoding: str = "utf-8",
    ) -> Corpus:
        """Reads a source and a target file, and monolingual files for either side.

        Large files stay on disk, and are encoded only once.
        """
        if any(map(is_large, files)) and all(Path(file).is_file() for file in files):
            sides = [Stored.read(file, encoding) for file in files]
            check_aligned(sides, [*map(str, files)])
        else:
            sides = read_aligned(files, encoding)
        unpaired = {"source": source_text, "target": target_text}
        return cls(
            *sides,
            monolingual={
                side: cls.read(file, encoding=encoding) for side, file in unpaired.items() if file
            },
            name=" and ".join(map(str, files)),
        )

    @classmethod
    def demo(cls, split: Split = "train", sides: int = 2) -> Corpus:
        """The synthetic English-German corpus, or with one side its English."""
        pairs = sentences(split)
        english, german = [pair.english for pair in pairs], [pair.german for pair in pairs]
        return cls(*[english, german][:sides], name="the synthetic demo corpus")

    def __len__(self) -> int:
        return len(self.sides[0])

    @property
    def vocabulary(self) -> Any:
        return self._vocabulary or self.encode().vocabulary

    @property
    def layout(self) -> dict[str, Any]:
        """What a system's `evaluate` needs to know of the lines, besides the lines."""
        return {}

    @property
    def tokens(self) -> int:
        """What an epoch's batches add up to, once it is encoded."""
        return int(self._encoded[-1].lengths.sum())

    def encode(self, vocabulary: Any = DEFAULT_SIZE, max_length: int = MAX_LENGTH) -> Corpus:
        """Encodes the text in place with a vocabulary. Given a size, or `Lexicon`, it learns one.

        A pair with a side of over `max_length` pieces is dropped, with a warning.
        """
        if isinstance(vocabulary, Integral):
            vocabulary = self._learned(int(vocabulary))
        if isinstance(vocabulary, type):
            vocabulary, self._encoded = vocabulary.learn(self.sides, max_length)
        else:
            self._encoded = [_encoded(side, vocabulary) for side in self.sides]
        self._vocabulary, limit = vocabulary, f"{max_length} pieces (--max-length)"
        if not isinstance(vocabulary, Vocabulary):
            limit = f"{max_length - 1:,} words"
        self._drop(self._lengths > max_length, f"a side of over {limit}")
        for text in self.monolingual.values():
            text.encode(vocabulary, max_length)
        return self

    def fingerprint(self) -> str:
        def digest() -> list[np.ndarray]:
            return [np.frombuffer(digest_of(self._all_lines()), np.uint8)]

        return remembered(self._texts, b"fingerprint", digest)[0].tobytes().hex()

    def hold_out(self, seed: int = 0) -> Corpus:
        """Removes about 5% of the sources, at most 1,000, and returns a pair for each.

        Pairs with the same source leave together, so none is both trained and validated on.
        """
        [firsts] = remembered(self.sides[:1], b"firsts", lambda: [_firsts(self._sources())])
        distinct = np.flatnonzero(firsts == np.arange(len(self)))
        if len(distinct) < 2:
            raise UserError(f"There is too little in {self.name} to hold any out. Give --valid.")
        wanted = min(1000, max(1, len(distinct) // 20))
        chosen = distinct[sorted(random.Random(seed).sample(range(len(distinct)), wanted))]
        held = copy.copy(self)
        held.monolingual = {}
        held._keep(chosen)
        held.sides = [[*side] for side in held.sides]
        self._keep(np.flatnonzero(~np.isin(firsts, chosen)))
        return held

    def batches(
        self,
        tokens: int = 2048,
        *,
        seed: int | Sequence[int] | None = None,
        start: int = 0,
        mixed: int = 0,
        device: torch.device | str = "cpu",
    ) -> Iterator[Batch]:
        """One shuffled epoch, from its batch number `start`. No padded side exceeds `tokens`.

        Each batch comes with as large a batch of each monolingual text. Without a seed, the
        order follows torch's random state. Sentences in a batch are of similar length, unless
        `mixed` asks for at least that many batches of all lengths.
        """
        if not self._encoded:
            self.encode()
        if seed is None:
            seed = int(torch.randint(2**62, (), device="cpu"))
        epoch = self._epoch(tokens, np.random.default_rng(seed), start, mixed)
        yield from (batch.to(device) for batch in epoch)

    def _epoch(
        self, tokens: int, generator: np.random.Generator, start: int, mixed: int
    ) -> Iterator[Batch]:
        groups = self._shuffled_groups(tokens, generator, len(self), mixed)
        unpaired = {
            side: text._shuffled_groups(tokens, generator, len(self))
            for side, text in self.monolingual.items()
        }
        for number, rows in islice(enumerate(groups), start, None):
            source, *target = (side.padded(rows) for side in self._encoded)
            monolingual = {
                side: self.monolingual[side]._encoded[0].padded(plan[number % len(plan)])
                for side, plan in unpaired.items()
            }
            yield Batch(source, target[0] if target else None, monolingual)

    def _hold(self, sides: list[Any], name: str, monolingual: Mapping[str, Any] | None) -> None:
        self.sides: list[list[str]] = sides
        self.name, self.monolingual = name, dict(monolingual or {})
        self._line_numbers = np.arange(1, len(self) + 1)
        self._vocabulary: Any = None
        self._encoded: list[Encoded] = []

    def _sources(self) -> Iterable[str]:
        return self.sides[0]

    def _shuffled_groups(
        self, tokens: int, generator: np.random.Generator, most: int, mixed: int = 0
    ) -> list[Indices]:
        rows = generator.choice(len(self), min(most, len(self)), replace=False)
        lengths = self._lengths
        if mixed:  # only the longest few are kept apart, to bound the padding
            usual = int(np.quantile(lengths, 0.99, method="higher"))
            lengths, tokens = lengths.clip(min=usual), min(tokens, usual * -(-len(rows) // mixed))
        groups = group_by_length(lengths, tokens, rows)
        return [groups[index] for index in generator.permutation(len(groups))]

    @property
    def _lengths(self) -> Indices:
        return np.max([side.lengths for side in self._encoded], axis=0)

    def _drop_blank(self) -> None:
        def blank() -> list[np.ndarray]:
            pairs = zip(*self.sides, strict=True)
            return [np.fromiter((not all(map(str.strip, pair)) for pair in pairs), bool)]

        self._drop(remembered(self.sides, b"blank", blank)[0], "a blank side")

    def _drop(self, faulty: np.ndarray, fault: str) -> None:
        if faulty.all():
            raise UserError(f"No {self._item} of {self.name} is usable: each has {fault}.")
        if faulty.any():
            where = name_lines(self._line_numbers[faulty].tolist(), item=self._item)
            log.warning(f"Dropped {faulty.sum():,} from {self.name} for {fault}: {where}.")
            self._keep(np.flatnonzero(~faulty))

    def _keep(self, rows: Indices) -> None:
        self.sides = [_selected(side, rows) for side in self.sides]
        self._encoded = [side.select(rows) for side in self._encoded]
        self._line_numbers = self._line_numbers[rows]

    @property
    def _texts(self) -> list[list[str]]:
        return [*self.sides, *(text.sides[0] for text in self.monolingual.values())]

    def _all_lines(self) -> Iterator[str]:
        return chain(*self._texts)

    def _learned(self, size: int) -> Vocabulary:
        def learn() -> list[np.ndarray]:
            lines = sample_of(self._all_lines(), sum(map(len, self._texts)))
            return [np.frombuffer(Vocabulary.learn(lines, size).serialised, np.uint8)]

        return Vocabulary(remembered(self._texts, b"vocabulary %d" % size, learn)[0].tobytes())


def _encoded(lines: Sequence[str], vocabulary: Any) -> Encoded:
    if not isinstance(lines, Stored):
        return vocabulary.encode_all(lines)

    def encode() -> list[np.ndarray]:
        encoded = vocabulary.encode_all(lines)
        return [encoded.ids, encoded.lengths]

    return Encoded.end_to_end(*remembered([lines], vocabulary.serialised, encode))


def _selected(lines: Sequence[Any], rows: Indices) -> Any:
    return lines[rows] if isinstance(lines, Stored) else [lines[row] for row in rows.tolist()]


def _firsts(lines: Iterable[str]) -> Indices:
    """For each line, the row where it first occurs."""
    hashes = np.fromiter(map(hash, lines), np.int64)
    _, firsts, which = np.unique(hashes, return_index=True, return_inverse=True)
    return firsts[which]
