from itertools import product

import pyro
import pytest
import torch
import torch.nn.functional as F
from pyro import poutine
from torch.testing import assert_close

from pyromt.data.symbols import EOS, PAD
from pyromt.distributions import Words
from pyromt.nn.decoder import TransformerDecoder
from pyromt.nn.output import Output, bag_of_words
from pyromt.nn.transformer import Network, Shape

SOURCE = torch.tensor([[4, 5, 5, EOS], [5, EOS, PAD, PAD]])
TARGET = torch.tensor([[5, EOS, PAD], [4, 5, EOS]])
# How a sentence of the words 4 and 5 can start: it ends within three pieces, or it goes on.
ENDED = [[*start, EOS] + [PAD] * (2 - n) for n in range(3) for start in product((4, 5), repeat=n)]
STARTS = torch.tensor(ENDED + [list(start) for start in product((4, 5), repeat=3)])


@pytest.fixture
def given():
    """p(y | x, z) for z [..., B, D], or p(y | x)."""
    network = Network(6, Shape(1, 8, 16, 2)).double().eval()

    def words(z=None, mixture=0.3):
        output = Output(network.embedding)
        if z is not None:
            bag = bag_of_words(network.embedding, z.flip(-1))
            output = Output(network.embedding, shift=z).mixed_with(bag, mixture)
        return Words(TransformerDecoder(network, network.encode(SOURCE)), output)

    return words


def latent(*shape):
    return torch.randn(*shape, 2, 8).double()


def probabilities(words):
    return torch.stack([words.log_prob(ids.repeat(2, 1)) for ids in STARTS]).exp().detach()


@pytest.mark.parametrize("draws", [None, (), (3,)], ids=str)
def test_all_sentences_together_have_probability_one(draws, given):
    total = probabilities(given(None if draws is None else latent(*draws))).sum(0)
    assert_close(total, torch.ones_like(total))


@pytest.mark.parametrize("draws", [None, (), (3,)], ids=str)
def test_samples_have_the_enumerated_frequencies(draws, given):
    words = given(None if draws is None else latent(*draws))
    samples = words.sample((2000,))[..., :3]
    frequencies = torch.stack([(samples == ids).all(-1).double().mean(0) for ids in STARTS])
    expected = probabilities(words)
    errors = (expected * (1 - expected) / 2000).sqrt()
    assert ((frequencies - expected).abs() < 4 * errors + 0.001).all()


def test_draws_and_values_broadcast_as_separate_calls_would(given):
    z, values = latent(3), STARTS[torch.tensor([[1, 4], [0, 2], [6, 3]])]
    assert_close(given(z).log_prob(TARGET), torch.stack([given(one).log_prob(TARGET) for one in z]))
    paired = [given(one).log_prob(ids) for one, ids in zip(z, values, strict=True)]
    assert_close(given(z).log_prob(values), torch.stack(paired))
    shared = [given(z[0]).log_prob(ids) for ids in values]
    assert_close(given(z[0]).log_prob(values), torch.stack(shared))


def test_padding_changes_nothing(given):
    words = given(latent())
    assert_close(words.log_prob(F.pad(TARGET, (0, 4), value=PAD)), words.log_prob(TARGET))


def test_remembered_scores_are_never_stale(given):
    words, ids = given(), TARGET.clone()
    with torch.no_grad():
        words.log_prob(ids)
    assert words.log_prob(ids).requires_grad
    ids[0, 0] = 4
    assert_close(words.log_prob(ids), given().log_prob(ids))


def test_trace_condition_and_do(given):
    def model():
        with pyro.plate("pairs", 2):
            z = pyro.sample("z", pyro.distributions.Normal(latent(), 1).to_event(1))
            pyro.sample("y", given(z))

    z = latent()
    changed = poutine.do(poutine.condition(model, {"y": TARGET}), {"z": z})
    trace = poutine.trace(changed).get_trace()
    trace.compute_log_prob()
    assert_close(trace.nodes["y"]["log_prob"], given(z).log_prob(TARGET))

    trace = poutine.trace(model).get_trace()
    trace.compute_log_prob()
    z, y = trace.nodes["z"]["value"], trace.nodes["y"]["value"]
    assert (y == EOS).sum(1).tolist() == [1, 1]
    assert_close(trace.nodes["y"]["log_prob"], given(z).log_prob(y))
