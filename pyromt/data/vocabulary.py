"""A joint BPE vocabulary that loses no text."""

import io
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress

import numpy as np
import sentencepiece

from pyromt.data.encoded import Encoded
from pyromt.data.symbols import BOS, EOS, PAD, UNK
from pyromt.data.text import MAX_CHARACTERS
from pyromt.errors import UserError

DEFAULT_SIZE = 8000
_RESERVED = 4 + 256  # control symbols and bytes
_MOST_LINES = 1_000_000
_MOST_WORDS, _LONGEST_WORD = 500_000, 32
_MOST_PIECES = 1_000_000  # sentencepiece sets memory aside for as many as are asked for
_WORD_START = "▁"
# sentencepiece would turn a literal ▁ into a space, so it travels as NUL, which no line holds.
_ESCAPED_WORD_START = "\x00"
# Its trainer skips any line with this character. Encoding spells it in bytes.
_UNLEARNABLE = "▅"
_AFTER_DECODING = str.maketrans({_ESCAPED_WORD_START: _WORD_START, "\n": " "})


class Vocabulary:
    def __init__(self, serialised: bytes) -> None:
        self.serialised = serialised
        self._pieces = sentencepiece.SentencePieceProcessor()
        self._pieces.LoadFromSerializedProto(serialised)
        self._spellings = _Spellings(self._pieces)

    @classmethod
    def learn(
        cls, lines: Sequence[str], size: int = DEFAULT_SIZE, tokenised: bool = False
    ) -> Vocabulary:
        """Learns at most `size` pieces. Characters that do not fit are spelled in bytes.

        In `tokenised` text, a piece may join letters to digits and punctuation.
        """
        lines = sample_of(lines, len(lines))
        characters = Counter("".join(lines))
        # Leave a quarter of the room to merges, even for a script of thousands of characters.
        kept = characters.most_common(max(0, (size - _RESERVED) * 3 // 4))
        coverage = sum(count for _, count in kept) / characters.total()
        if coverage < 0.98:  # the least that sentencepiece accepts
            needed = _RESERVED + len(characters) * 4 // 3 + 2
            raise UserError(
                f"A vocabulary of {size:,} is too small for the {len(characters):,} different "
                f"characters of this text. Use --vocabulary-size {needed} or more."
            )
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.Train(
            sentence_iterator=(_escape(line).replace(_UNLEARNABLE, " ") for line in lines),
            model_writer=model,
            model_type="bpe",
            vocab_size=min(size, _MOST_PIECES),
            hard_vocab_limit=False,
            character_coverage=coverage,
            split_by_unicode_script=not tokenised,
            byte_fallback=True,
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            max_sentence_length=4 * MAX_CHARACTERS,
            pad_id=PAD,
            unk_id=UNK,
            bos_id=BOS,
            eos_id=EOS,
            minloglevel=2,
        )
        return cls(model.getvalue())

    @classmethod
    def load(cls, serialised: bytes) -> Vocabulary:
        return cls(serialised)

    def __len__(self) -> int:
        return self._pieces.GetPieceSize()

    def encode(self, lines: Sequence[str]) -> list[list[int]]:
        """The ids of each line, ending in EOS."""
        return self._pieces.Encode([_escape(line) for line in lines], add_eos=True)

    def encode_all(self, lines: Iterable[str]) -> Encoded:
        """The same ids in one array. No piece crosses a space, so a word is looked up only once."""
        ids, spell, end = bytearray(), self._spellings.__getitem__, array("i", [EOS]).tobytes()
        for line in lines:
            if line:
                ids += b"".join(map(spell, line.split(" ")))
            ids += end
        return Encoded.ending_in_eos(np.frombuffer(ids, np.int32))

    def decode(self, ids: Iterable[int]) -> str:
        """One line of text. EOS and padding spell nothing."""
        return self._pieces.Decode(list(map(int, ids))).translate(_AFTER_DECODING)

    def piece(self, id_: int) -> str:
        return self._pieces.IdToPiece(id_)

    def starts_word(self, id_: int) -> bool:
        return self.piece(id_).startswith(_WORD_START)


class _Spellings(dict[str, bytes]):
    """Recent words' ids."""

    def __init__(self, pieces: sentencepiece.SentencePieceProcessor) -> None:
        self._pieces = pieces

    def __missing__(self, word: str) -> bytes:
        ids = self._pieces.Encode(_escape(word)) if word else [self._pieces.PieceToId(_WORD_START)]
        spelling = array("i", ids).tobytes()
        if len(self) >= _MOST_WORDS:
            self.clear()
        if len(word) <= _LONGEST_WORD:  # text without spaces would fill memory with whole lines
            self[word] = spelling
        return spelling


def sample_of(lines: Iterable[str], count: int) -> list[str]:
    """As many of `count` lines as a vocabulary needs."""
    return [*compress(lines, (np.random.default_rng(0).permutation(count) < _MOST_LINES).tobytes())]


def _escape(line: str) -> str:
    return line.replace(_WORD_START, _ESCAPED_WORD_START)
