import pytest
import torch
from torch.testing import assert_close

from pyromt.data.symbols import EOS, PAD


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
