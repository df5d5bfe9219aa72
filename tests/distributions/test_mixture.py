import pytest
import torch
from torch.distributions import Categorical, Independent, MixtureSameFamily, Normal
from torch.testing import assert_close

from pyromt.distributions import GaussianMixture, HardKuma
from pyromt.distributions.latents import Bit, common_draws


@pytest.fixture(params=[(), (5,)], ids=["shared", "a sentence"])
def mixtures(request):
    """Ours, expanded to 5 sentences, and torch's."""
    shape = (*request.param, 4)
    logits, loc, scale = torch.randn(shape), 2 * torch.randn(*shape, 3), torch.rand(*shape, 3) + 0.1
    theirs = MixtureSameFamily(Categorical(logits=logits), Independent(Normal(loc, scale), 1))
    return GaussianMixture(logits, loc, scale).expand((5,)), theirs.expand((5,))


def test_density_and_mean_equal_torchs(mixtures):
    ours, theirs = mixtures
    z = theirs.sample((7,))
    assert_close(ours.log_prob(z), theirs.log_prob(z))
    assert_close(ours.mean, theirs.mean)


@pytest.mark.parametrize("draw", [lambda q, n: q.sample((n,)), common_draws])
def test_draws_have_the_mixtures_moments(mixtures, draw):
    ours, theirs = mixtures
    z = draw(ours, 40_000)
    assert_close(z.mean(0), theirs.mean, atol=0.06, rtol=0)
    assert_close(z.std(0), theirs.stddev, atol=0.06, rtol=0)


@pytest.mark.parametrize("family", [lambda a, _: Bit(logits=a.log()), HardKuma])
def test_common_draws_of_factors_have_their_means(family):
    q = family(*(2 * torch.rand(2, 5, 3) + 0.1)).to_event(1)
    assert_close(common_draws(q, 40_000).mean(0), q.mean, atol=0.01, rtol=0)


def test_a_gates_mode_is_its_likeliest_kind_of_value():
    q = HardKuma(torch.tensor([0.1, 2.0, 2.0]), torch.tensor([2.0, 0.1, 3.0]))
    assert q.mode.tolist() == pytest.approx([0, 1, 0.449158], abs=1e-5)
