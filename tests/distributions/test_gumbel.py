import math

import pytest
import torch
from torch.distributions import OneHotCategorical, RelaxedOneHotCategorical, kl_divergence
from torch.testing import assert_close

from pyromt.distributions import GumbelOneHot

LOGITS = torch.tensor([[1.0, 0.0, -1.0], [0.2, 2.0, 0.5]])
WITH_IMPOSSIBLE = torch.tensor([[1.0, -math.inf, -1.0], [0.2, 2.0, 0.5]])


@pytest.mark.parametrize("logits", [LOGITS, WITH_IMPOSSIBLE])
def test_it_scores_as_a_categorical(logits):
    ours, theirs = GumbelOneHot(logits), OneHotCategorical(logits=logits)
    values = theirs.enumerate_support()
    assert_close(ours.log_prob(values).exp(), theirs.log_prob(values).exp())
    assert_close((ours.mean, ours.entropy()), (theirs.mean, theirs.entropy()))
    assert_close(ours.mode, theirs.mode.float())
    assert_close(
        kl_divergence(ours, GumbelOneHot(-LOGITS)),
        kl_divergence(theirs, OneHotCategorical(logits=-LOGITS)),
    )


@pytest.mark.parametrize(
    ("relaxation", "method"),
    [("soft", "sample"), ("straight-through", "rsample"), ("none", "__call__")],
)
def test_exact_draws_have_the_categorical_frequencies(relaxation, method):
    distribution = GumbelOneHot(LOGITS, relaxation, temperature=3.0).expand((20_000, 2))
    draws = getattr(distribution, method)()
    assert draws.unique().tolist() == [0, 1]
    assert_close(draws.mean(0), LOGITS.softmax(-1), rtol=0, atol=0.015)


@pytest.mark.parametrize("temperature", [0.5, 2.0])
def test_soft_draws_follow_the_concrete_distribution(temperature):
    ours = GumbelOneHot(LOGITS, "soft", temperature).expand((20_000, 2)).rsample()
    theirs = RelaxedOneHotCategorical(torch.tensor(temperature), logits=LOGITS).sample((20_000,))
    assert_close(torch.std_mean(ours, 0), torch.std_mean(theirs, 0), rtol=0, atol=0.015)


def test_straight_through_has_the_soft_draws_gradient():
    def draw(logits, relaxation="soft"):
        torch.manual_seed(0)
        return GumbelOneHot(logits, relaxation, 0.7).rsample()

    logits, jacobian = LOGITS.double().requires_grad_(), torch.autograd.functional.jacobian
    assert torch.autograd.gradcheck(draw, logits)
    assert_close(jacobian(lambda x: draw(x, "straight-through"), logits), jacobian(draw, logits))
