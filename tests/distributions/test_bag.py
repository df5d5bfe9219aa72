import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from pyromt.data.symbols import PAD
from pyromt.distributions import BagOfWords

PROBS = torch.tensor([[0, 0, 0, 0.2, 0.3, 0.5], [0, 0, 0, 0.6, 0.3, 0.1]])
IDS = torch.tensor([[5, 5, 3], [4, 3, PAD]])


@pytest.fixture
def bag():
    return BagOfWords(PROBS.log(), IDS != PAD)


def test_it_multiplies_the_probabilities_of_the_real_words(bag):
    expected = torch.tensor([0.5 * 0.5 * 0.2, 0.3 * 0.6]).log()
    assert_close(bag.log_prob(IDS), expected)
    assert_close(bag.expand((4, 2)).log_prob(IDS), expected.expand(4, 2))
    assert_close(bag.log_prob(IDS.expand(4, 2, 3)), expected.expand(4, 2))


def test_each_real_position_is_drawn_from_its_own_sentences_bag(bag):
    expected = PROBS[:, None].repeat(1, 3, 1)
    expected[1, 2] = F.one_hot(torch.tensor(PAD), 6)
    assert_close(F.one_hot(bag.sample((20_000,)), 6).float().mean(0), expected, rtol=0, atol=0.015)
