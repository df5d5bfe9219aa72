import random
import re

import pytest

from pyromt import UserError
from pyromt.data.symbols import EOS, PAD
from pyromt.data.vocabulary import Vocabulary
from pyromt.decode.segments import segments

AWKWARD = [
    "ශ්\u200dරී ලංකා",
    "می\u200cخواهم",
    "12 m² ﬁ ＡＢ",
    "Ọ̀rọ̀ ẹ́ṣẹ́",
    "👩\u200d🚀 🦊",
    "two  spaces\tand\xa0others\u3000here",
    "red\rdog\u2028cat",
    "<s> a </s> <pad> <unk> <0x41>",
    "▁under▁score ▅ ⁇ \ufdd0 \ufffd",  # what sentencepiece uses for its own ends
]


@pytest.fixture(scope="module", params=["unseen", "seen"])
def vocabulary(request, corpus):
    return corpus.vocabulary if request.param == "unseen" else Vocabulary.learn(AWKWARD * 20)


@pytest.mark.parametrize("line", AWKWARD)
def test_text_comes_back_and_is_never_a_control_symbol(vocabulary, line):
    [(*pieces, last)] = vocabulary.encode([line])
    assert vocabulary.decode(pieces) == line
    assert min(pieces) > EOS and last == EOS


def test_random_text_comes_back(vocabulary):
    rng, familiar = random.Random(0), "".join(AWKWARD) + " " * 20
    ranges = [(11, 0x250), (0x250, 0xD800), (0xE000, 0x110000)]

    def character():
        if rng.random() < 0.7:
            return rng.choice(familiar)
        return chr(rng.randrange(*rng.choice(ranges)))

    lines = ["".join(character() for _ in range(rng.randrange(30))) for _ in range(1000)]
    assert [vocabulary.decode(ids) for ids in vocabulary.encode(lines)] == lines


def test_decoding_never_breaks_a_line(corpus):
    [ids] = corpus.vocabulary.encode(["a\nb"])
    assert corpus.vocabulary.decode([*ids, PAD, PAD]) == "a b"


@pytest.mark.parametrize("size", [400, 8000, 10**12])
def test_the_size_is_an_upper_bound(corpus, size):
    assert 350 < len(Vocabulary.learn(corpus.sides[1][:50], size)) <= size


@pytest.mark.parametrize("line", ["a", "▅", "▁", "a ▅ b", "\x01"])
def test_the_least_text_is_enough_to_learn_from(line):
    vocabulary = Vocabulary.learn([line])
    assert vocabulary.decode(*vocabulary.encode([line])) == line


def test_too_small_a_size_is_refused_with_one_that_works():
    lines = ["".join(map(chr, range(start, start + 20))) for start in range(0x4E00, 0x5000, 20)]
    with pytest.raises(UserError, match="--vocabulary-size") as refusal:
        Vocabulary.learn(lines, 400)
    size = int(re.search(r"--vocabulary-size (\d+)", str(refusal.value))[1])
    assert len(Vocabulary.learn(lines, size)) <= size


def test_a_long_line_is_cut_at_sentence_ends(corpus):
    parts = segments("It is 3.5 m. Is it?  好。好", corpus.vocabulary, 100)
    assert list(map(corpus.vocabulary.decode, parts)) == ["It is 3.5 m.", "Is it?", "好。", "好"]


@pytest.mark.parametrize(("word", "joint"), [("xyz ", " "), ("xyz", "")])
def test_a_long_sentence_is_cut_between_words_and_loses_nothing(corpus, word, joint):
    line = (word * 40).strip()
    parts = segments(line, corpus.vocabulary, 12)
    assert all(len(part) <= 12 and part[-1] == EOS for part in parts)
    assert joint.join(map(corpus.vocabulary.decode, parts)) == line


@pytest.mark.parametrize("tokenised", [False, True])
def test_encoding_by_word_gives_sentencepieces_ids(tokenised):
    generator = random.Random(0)
    parts = [
        "ab",
        "b",
        "ä",
        "1",
        ".",
        " ",
        " ",
        "  ",
        "\t",
        "▁",
        "▅",
        "\u00a0",
        "字",
        "🙂",
        "a" * 40,
    ]
    lines = ["".join(generator.choices(parts, k=generator.randrange(12))) for _ in range(600)]
    vocabulary = Vocabulary.learn(lines[:300], 400, tokenised)
    encoded = vocabulary.encode_all(lines)
    assert [encoded[row].tolist() for row in range(len(lines))] == vocabulary.encode(lines)
