import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from pyromt.data.symbols import EOS, FIRST_OUTPUT, PAD
from pyromt.nn.layers import Embedding
from pyromt.nn.layout import Layout
from pyromt.nn.output import LatentOutput, bag_of_words

IDS = torch.tensor([[4, 6, 5, EOS], [7, EOS, PAD, PAD]])


@pytest.fixture
def embedding():
    return Embedding(8, 6).double()


@pytest.fixture
def layer():
    layer = LatentOutput(6).double()
    for weight in layer.parameters():
        torch.nn.init.normal_(weight)
    return layer


@pytest.mark.parametrize("draws", [(), (1,), (3,), (2, 3)], ids=str)
@pytest.mark.parametrize("share", [0.0, 0.1])
def test_it_mixes_the_probabilities_of_the_decoder_and_the_bag(draws, share, embedding, layer):
    states = torch.randn(2, 4, 6).double().requires_grad_()
    code = torch.randn(*draws, 2, 6).double().requires_grad_()
    output = layer(embedding, code).mixed_with(bag_of_words(embedding, code), share)
    scores = output.score(Layout.of(IDS).pack(states), IDS)

    table = embedding.table[FIRST_OUTPUT:]
    joined = torch.cat(torch.broadcast_tensors(states, code[..., None, :]), -1)
    projection = torch.cat([layer.from_state.weight, layer.from_latent.weight], 1)
    decoder = (joined @ projection.T @ table.T).softmax(-1)
    mixture = (1 - share) * decoder + share * (code @ table.T).softmax(-1)[..., None, :]
    log_probs = (mixture.log() * F.one_hot(IDS, 8)[..., FIRST_OUTPUT:]).sum(-1)
    uniform = decoder.log().mean(-1) * (IDS != PAD)

    found = torch.stack([part.expand_as(uniform) for part in (scores.log_probs, scores.uniform())])
    expected = torch.stack([log_probs, uniform])
    assert_close(found, expected)
    leaves, upstream = (states, code, embedding.table, *layer.parameters()), torch.randn_like(found)
    assert_close(*(torch.autograd.grad(x, leaves, upstream) for x in (found, expected)))


@pytest.mark.parametrize("share", [0.0, 0.1, 0.9])
def test_the_mixture_sums_to_one(share, embedding, layer):
    words = torch.arange(FIRST_OUTPUT, 8)[:, None]
    state, code = torch.randn(2, 1, 6).double().expand(-1, len(words), -1)
    output = layer(embedding, code).mixed_with(bag_of_words(embedding, code), share)
    assert output.score(state, words).log_probs.exp().sum().item() == pytest.approx(1)
