import pyro
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from pyromt.data.symbols import EOS, FIRST_OUTPUT, PAD
from pyromt.distributions import Words
from pyromt.infer import ELBO, BagOfWordsTerm, LabelSmoothing
from pyromt.nn.decoder import TransformerDecoder
from pyromt.nn.output import Output
from pyromt.nn.transformer import Network, Shape

A, B, C = 4, 5, 6
SOURCE = torch.tensor([[A, EOS, PAD], [C, B, EOS]])
TARGET = torch.tensor([[A, A, B, EOS], [A, C, EOS, PAD]])


@pytest.fixture
def network():
    return Network(8, Shape(1, 8, 16, 2)).double()


def loss_of(term, network, target=TARGET, **output):
    def model():
        decoder = TransformerDecoder(network, network.encode(SOURCE))
        with pyro.plate("pairs", 2), pyro.poutine.scale(scale=2.0):
            pyro.sample("y", Words(decoder, Output(network.embedding, **output)), obs=target)

    return ELBO(term).differentiable_loss(model, lambda: None) / 2


@pytest.mark.parametrize("share", [0.0, 0.1, 0.6])
def test_label_smoothing_equals_cross_entropy(share, network):
    loss = loss_of(LabelSmoothing("y", share), network)
    states = network.decode(network.encode(SOURCE), TARGET)
    logits = states @ network.embedding.table[FIRST_OUTPUT:].T
    labels = TARGET[TARGET != PAD] - FIRST_OUTPUT
    expected = F.cross_entropy(logits, labels, reduction="sum", label_smoothing=share)
    assert_close(loss, expected)
    parameters = list(network.parameters())
    assert_close(torch.autograd.grad(loss, parameters), torch.autograd.grad(expected, parameters))


@pytest.mark.parametrize(
    ("target", "weights"),
    [
        (TARGET, [{A: 0.4, B: 0.6}, {A: 0.25, C: 0.75}]),
        (torch.tensor([[EOS, PAD], [B, EOS]]), [{}, {B: 1.0}]),  # an empty sentence has no words
    ],
)
def test_the_bag_of_words_is_maximised_with_frequent_words_down_weighted(target, weights, network):
    bag = torch.randn(2, 8).double().log_softmax(-1).requires_grad_()
    table = torch.tensor([[row.get(word, 0.0) for word in range(8)] for row in weights]).double()
    on, off = (loss_of(BagOfWordsTerm("y", w), network, target, bag=bag) for w in (0.5, 0))
    assert (off - on).item() == pytest.approx(0.5 * (table * bag).sum().item())
    assert_close(torch.autograd.grad(on, bag)[0], -0.5 * table)
