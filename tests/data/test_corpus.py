from collections import Counter

import pytest
import torch

from pyromt import Corpus, UserError


def numbered(count, word):
    return [f"{word} {number}" + " x" * (number % 7) for number in range(count)]


def spelled(corpus, ids):
    return [corpus.vocabulary.decode(row) for row in ids]


def sources(batches):
    return [batch.source.tolist() for batch in batches]


def test_a_pair_with_a_blank_side_is_dropped_whole(messages):
    corpus = Corpus(["a", "", "c", "d", "e"], ["A", "B", "C", "\xa0", "E"])
    assert corpus.sides == [["a", "c", "e"], ["A", "C", "E"]]
    assert "Dropped 2 " in messages.text and "lines 2, 4." in messages.text


def test_a_long_pair_is_dropped_under_its_line_in_the_file(messages):
    corpus = Corpus(["", "b", "c", "d"], ["A", "B", "C " * 30, "D"]).encode(max_length=20)
    assert corpus.sides == [["b", "d"], ["B", "D"]]
    assert "(--max-length): line 3." in messages.text


@pytest.mark.parametrize(
    ("sides", "message"),
    [
        ([["a", ""], ["", "B"]], "No line .* usable"),
        ([[], []], "No line .* usable"),
        ([["a"] * 5, ["A"] * 4], "5 lines but the target has 4"),
        ([["a"]] * 3, "a source and a target"),
    ],
)
def test_unusable_text_is_refused(sides, message):
    with pytest.raises(UserError, match=message):
        Corpus(*sides)


def test_held_out_sources_leave_with_their_duplicates():
    pairs = [(source, f"{source} {copy}") for copy in "abc" for source in numbered(100, "dog")]
    corpus = Corpus(*zip(*pairs, strict=True))
    held = corpus.hold_out()
    assert len(held) == len(set(held.sides[0])) == 5
    assert set(zip(*held.sides, strict=True)) < set(pairs)
    assert list(zip(*corpus.sides, strict=True)) == [p for p in pairs if p[0] not in held.sides[0]]


def test_at_most_a_thousand_are_held_out():
    assert len(Corpus(numbered(21_000, "dog")).hold_out()) == 1000


def test_one_source_cannot_be_split():
    with pytest.raises(UserError, match="--valid"):
        Corpus(["a", "a"], ["A", "B"]).hold_out()


@pytest.mark.parametrize("tokens", [128, 1024])
def test_an_epoch_holds_each_pair_once_in_well_filled_batches(corpus, tokens):
    seen, sizes = Counter(), []
    for batch in corpus.batches(tokens):
        seen.update(zip(*(spelled(corpus, side) for side in batch.pair), strict=True))
        sizes.append(max(side.numel() for side in batch.pair))
    assert seen == Counter(zip(*corpus.sides, strict=True))
    assert max(sizes) <= tokens
    assert sorted(sizes)[1] > tokens / 2  # one batch takes what is left over


def test_a_pair_over_the_budget_gets_a_batch_to_itself():
    corpus = Corpus(numbered(9, "dog"), numbered(9, "Hund"))
    assert [len(batch) for batch in corpus.batches(1)] == [1] * 9


def test_the_order_follows_the_seed_and_can_be_rejoined(corpus):
    epoch = sources(corpus.batches(1024, seed=1))
    assert sources(corpus.batches(1024, seed=1, start=3)) == epoch[3:]
    assert sources(corpus.batches(1024, seed=2)) != epoch


def test_without_a_seed_the_order_follows_torch(corpus):
    torch.manual_seed(0)
    first, second = sources(corpus.batches()), sources(corpus.batches())
    torch.manual_seed(0)
    assert sources(corpus.batches()) == first != second


def test_each_batch_brings_monolingual_text_of_the_right_side(tmp_path):
    texts = {"en": numbered(60, "dog"), "de": numbered(60, "Hund")}
    texts |= {"more.en": numbered(3, "cat"), "more.de": ["", *numbered(500, "Katze")]}
    for name, lines in texts.items():
        (tmp_path / name).write_text("\n".join(lines))
    english, german, more_english, more_german = (tmp_path / name for name in texts)
    corpus = Corpus.read(english, german, source_text=more_english, target_text=more_german)
    for batch in corpus.batches(64):
        for side, name in (("source", "more.en"), ("target", "more.de")):
            assert set(spelled(corpus, batch.monolingual[side])) <= set(texts[name]) - {""}
            assert 0 < batch.monolingual[side].numel() <= 64
    assert len(corpus.vocabulary.encode(["Katze"])[0]) == 2  # learned as one piece
