import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from pyromt.guides.categorical import Categoricals


@pytest.fixture
def heads():
    return Categoricals(width=8, variables=2, values=3).double()


@pytest.mark.parametrize("lengths", [[(3, 1, 6)], [(3, 1, 6), (2, 5, 1)]], ids=["one", "pair"])
def test_each_variable_attends_over_its_sentences_real_states(lengths, heads, text):
    encodings, sentences = zip(*(text(*side) for side in lengths), strict=True)
    expected = []
    for states in map(torch.cat, zip(*sentences, strict=True)):
        read = F.scaled_dot_product_attention(heads.queries, states, states)
        expected.append(torch.stack([read[k] @ heads.to_logits[k] for k in range(2)]).softmax(-1))
    found, expected = heads(*encodings).mean, torch.stack(expected)
    assert_close(found, expected)
    rows, upstream = [encoding.rows for encoding in encodings], torch.randn_like(found)
    assert_close(*(torch.autograd.grad(x, rows, upstream) for x in (found, expected)))


def test_a_code_embeds_as_the_sum_of_its_values_rows(heads):
    z = F.one_hot(torch.tensor([2, 0]), 3).double()
    assert_close(heads.embed(z), heads.embeddings[0, 2] + heads.embeddings[1, 0])


def test_the_standard_prior_is_uniform(heads):
    assert_close(heads.standard().mean, torch.full((2, 3), 1 / 3).double())
