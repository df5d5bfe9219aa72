import random
from collections import Counter

import numpy as np
import pytest
import sacrebleu

from pyromt.metrics import overlap
from pyromt.metrics.utilities import bleu, chrf, meteor, skip_bigram_f1, unigram_f1

ODD = [
    "",
    " ",
    "a",
    "a a",
    "aaaaaaaa",
    "猫が好きです。",
    "我喜欢猫",
    "猫",
    "👍🏽 👍",
    "👍",
    "a\u00a0b.",
    "A, b",
]


def sentences(count):
    generator, words = random.Random(0), ["the", "cat", "a", "at", "sat", ",", "that", "1.5", "猫"]
    return [" ".join(generator.choices(words, k=generator.randrange(12))) for _ in range(count)]


def pairwise(score, hypotheses, references):
    return np.array([[score(h, [r]).score for r in references] for h in hypotheses])


def test_chrf_equals_sacrebleus():
    lines = ODD + sentences(40)
    expected = pairwise(sacrebleu.sentence_chrf, lines, lines[::-1][:-3])
    assert chrf(lines, lines[::-1][:-3]) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("tokeniser", ["13a", "zh", "char"])
def test_bleu_equals_sacrebleus(tokeniser):
    lines, theirs = ODD + sentences(40), sacrebleu.BLEU(tokenize=tokeniser, effective_order=True)
    expected = pairwise(theirs.sentence_score, lines[5:] + lines[:2], lines)
    assert bleu(lines[5:] + lines[:2], lines, tokeniser) == pytest.approx(expected, abs=1e-9)


def test_bleu_splits_chinese_into_characters_by_default():
    assert bleu(["我喜欢小猫"], ["我喜欢小狗"])[0, 0] > 50


def test_matches_hold_across_blocks_of_columns():
    symbols = np.random.default_rng(0).integers(300, size=(3, 40_000))
    found = overlap.shared_ngrams(symbols.flatten(), 40_000 * np.arange(4), 1)[0]
    counts = [Counter(row.tolist()) for row in symbols]
    assert found.tolist() == [[(one & other).total() for other in counts] for one in counts]


@pytest.mark.parametrize(
    ("hypothesis", "matches", "chunks"),
    [
        ("The cat sat on the mat", 6, 1),
        ("on the mat sat the cat", 6, 3),  # pairing each "the" with the first would give 6
        ("the cat was on the mat today", 5, 2),
        ("the the the", 2, 2),
    ],
)
def test_meteor_follows_its_formula(hypothesis, matches, chunks):
    precision, recall = matches / len(hypothesis.split()), matches / 6
    mean = 10 * precision * recall / (recall + 9 * precision)
    expected = 100 * mean * (1 - 0.5 * (chunks / matches) ** 3)
    assert meteor([hypothesis, "", "x"], ["the cat sat on the mat"])[:, 0] == pytest.approx(
        [expected, 0, 0]
    )


def test_the_proxies_compare_sets():
    assert unigram_f1(["a b b c"], ["b a d d e"])[0, 0] == pytest.approx(100 * 2 * 2 / (3 + 4))
    assert skip_bigram_f1(["a b c"], ["a c b", "a"])[0] == pytest.approx([100 * 2 / 3, 0])
