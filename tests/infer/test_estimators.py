import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine
from torch.testing import assert_close

from pyromt.infer import ELBO, PPO, Annealing, ScoreFunction

REAL, COSTS = torch.tensor([True, True, False]), torch.tensor([4.0, -10.0, 99.0])


def model():
    with pyro.plate("words", 3), poutine.mask(mask=REAL):
        z = pyro.sample("z", dist.Bernoulli(0.5))
        pyro.factor("y", COSTS * z - 1)


def guide():
    with pyro.plate("words", 3), poutine.mask(mask=REAL):
        pyro.sample("z", dist.Bernoulli(logits=pyro.param("q", torch.zeros(3))))


@pytest.fixture
def advantages(loss_and_grads, drawing):
    """Of drawing all ones from a fair coin, where the KL has no gradient and log q has 1/2."""
    return lambda elbo: -2 * loss_and_grads(elbo, model, drawing(guide, torch.ones(3)))[1]["q"]


def test_the_running_baseline_is_the_mean_of_earlier_batches(advantages):
    elbo = ELBO(ScoreFunction("z", "log_p.y", baseline="running"))
    assert_close(advantages(elbo), torch.tensor([3.0, -11, 0]))
    elbo.loss(model, guide)  # evaluation leaves it alone
    assert_close(advantages(elbo), torch.tensor([7.0, -7, 0]))
    restored = ELBO(ScoreFunction("z", "log_p.y", baseline="running", standardise=True))
    restored.load_state_dict(elbo.state_dict())
    assert_close(advantages(restored), torch.tensor([1.0, -1, 0]))


def test_the_critic_is_the_reward_of_the_mode_even_for_a_fair_coin(advantages):
    elbo = ELBO(ScoreFunction("z", "log_p.y", baseline="none", self_critic=True))
    assert_close(advantages(elbo), COSTS * REAL)


def test_ppo_stops_pushing_once_a_ratio_has_moved_far_enough(advantages, loss_and_grads):
    elbo = ELBO(Annealing("z", 10), PPO("z", "log_p.y", baseline="none", extra_steps=2))
    advantages(elbo)
    report, logits, grads = elbo.report, pyro.param("q").unconstrained().detach(), []
    for turn in elbo.revisits():
        logits.copy_(torch.tensor([[1.0, -1, 0], [-1, 1, 0]][turn]))
        grads.append(loss_and_grads(elbo, model, guide)[1]["q"])
    # The KL still has the first step's weight of 0.
    assert not grads[0].any()
    slope = torch.tensor(1.0).sigmoid() * torch.tensor(-1.0).sigmoid() / 0.5
    assert_close(grads[1], -slope * torch.tensor([3.0, -11, 0]))
    assert (elbo.step, elbo.report) == (1, report)
    assert not list(elbo.revisits())
