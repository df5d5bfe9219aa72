import pytest
import torch
from torch.testing import assert_close

from pyromt.data.symbols import EOS, PAD
from pyromt.decode.sampling import Truncation


@pytest.mark.parametrize("draws", [1, 11, 16])  # 11 cannot be split into equal groups
def test_samples_carry_their_teacher_forced_log_probabilities(draws, toy):
    model = toy(150, ending=3.0)
    decoded = model.words().expand((draws, 3)).draw(max_pieces=12)
    for row in range(3):
        expected = model.log_probs(row, decoded.ids[row].tolist())
        assert decoded.log_probs[row].tolist() == pytest.approx(expected, abs=1e-4)


def test_the_first_word_follows_the_softmax_across_the_whole_vocabulary(toy):
    model, draws = toy(150), 8000
    first = model.words([1]).expand((draws, 1)).draw(max_pieces=1).ids[0, :, 0]
    frequencies = first.bincount(minlength=150) / draws
    expected = torch.tensor(model.log_probs(1, [[word] for word in range(EOS, 150)])).exp()
    assert not frequencies[:EOS].any()
    assert ((frequencies[EOS:] - expected).abs() < 4 * (expected / draws).sqrt() + 2 / draws).all()


def test_samples_that_share_a_cache_are_independent(toy):
    model, draws = toy(6), 8000
    first = model.words([0]).expand((draws, 1)).draw(max_pieces=1).ids[0, :, 0]
    chances = torch.tensor(model.log_probs(0, [[EOS], [4], [5]])).exp()
    assert_close((first[1:] == first[:-1]).float().mean(), chances @ chances, rtol=0, atol=0.025)


def test_samples_end_once_and_within_the_limits(toy):
    ids = toy(6, ending=1.0).words().expand((200, 3)).draw(min_pieces=2, max_pieces=4).ids
    pieces = (ids != PAD).sum(-1, keepdim=True) - 1
    assert pieces.unique().tolist() == [2, 3, 4]
    assert torch.equal(ids == EOS, torch.arange(ids.shape[-1]) == pieces)


@pytest.mark.parametrize(
    ("truncation", "kept"),
    [
        (Truncation(epsilon=0.1), [1, 2, 4]),
        (Truncation(epsilon=0.9), [2]),
        (Truncation(top_k=2), [2, 4]),
        (Truncation(top_k=99), [0, 1, 2, 4]),
        (Truncation(top_p=0.75), [2, 4]),
        (Truncation(top_p=0.85), [1, 2, 4]),
        (Truncation(top_p=0.85, top_k=2), [2, 4]),
    ],
)
def test_truncation_keeps_the_likeliest_words_at_their_weights(truncation, kept):
    weights = torch.tensor([[0.05, 0.15, 0.5, 0, 0.3]]) / 4  # limits leave a row unnormalised
    assert truncation(weights)[0].nonzero().flatten().tolist() == kept
    assert torch.equal(truncation(weights)[0, kept], weights[0, kept])


def test_sampling_from_the_top_word_is_greedy_and_keeps_the_models_score(toy):
    words = toy(9).words()
    drawn = words.draw(6, 6, truncation=Truncation(top_k=1))
    greedy = words.search(1, min_pieces=6, max_pieces=6)
    assert torch.equal(drawn.ids, greedy.ids)
    torch.testing.assert_close(drawn.log_probs, greedy.log_probs)
