"""On z ~ N(0, 1), y ~ N(z, 1), where the best guide at each rate is known."""

import math
from functools import partial

import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine
from pyro.infer import SVI
from torch.testing import assert_close

from pyromt.infer import ELBO, Annealing, Constraint, FreeBits, MinimumRate

Y = torch.tensor([1.0, -1.0]).repeat(100)


def model():
    with pyro.plate("sentences", len(Y)):
        pyro.sample("y", dist.Normal(pyro.sample("z", dist.Normal(0, 1)), 1), obs=Y)


def guide():
    slope, log_scale = pyro.param("q", torch.tensor([0.1, 0.0]))
    with pyro.plate("sentences", len(Y)):
        pyro.sample("z", dist.Normal(slope * Y, log_scale.exp()))


def best_rate(weight):
    """With the KL weighted so, q = N(y / (1 + weight), weight / (1 + weight))."""
    variance = weight / (1 + weight)
    return (variance + (1 + weight) ** -2 - 1 - math.log(variance)) / 2


def fitted(term, steps=500):
    elbo, rates = ELBO(term), []
    svi = SVI(model, guide, pyro.optim.Adam({"lr": 0.02}), elbo)
    for _ in range(steps):
        svi.step()
        rates.append(elbo.report["kl.z"] / len(Y))
    return sum(rates[-100:]) / 100


def test_a_minimum_rate_is_reached_with_the_right_multiplier_under_pyros_optimiser():
    term = MinimumRate("z", best_rate(0.2))
    assert fitted(term) == pytest.approx(best_rate(0.2), abs=0.03)
    assert term.multiplier.item() == pytest.approx(0.8, abs=0.05)


def test_a_slack_bound_leaves_the_elbos_own_optimum():
    term = MinimumRate("z", 0.05, rate=0.05)
    assert fitted(term) == pytest.approx(best_rate(1), abs=0.02)
    assert term.multiplier < 0.01


def test_any_statistic_can_be_bounded_from_above():
    term = Constraint("spread", lambda objective: objective.sites["z"].guide.scale, at_most=0.5)
    fitted(term)
    assert pyro.param("q")[1].exp().item() == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(("nats", "rises"), [(3.0, True), (0.001, False)])
def test_the_multiplier_rises_only_while_the_rate_is_short(nats, rises, loss_and_grads):
    term = MinimumRate("z", nats, damping=0)
    elbo, before = ELBO(term), term.multiplier.item()
    elbo.loss(model, guide)
    assert term.multiplier == before
    plain, constrained = (loss_and_grads(each, model, guide)[0] for each in (ELBO(), elbo))
    assert constrained - plain == pytest.approx(
        before * (200 * nats - elbo.report["kl.z"]), abs=0.01
    )
    assert (term.multiplier > before) == rises
    restored = ELBO(MinimumRate("z", nats))
    restored.load_state_dict(elbo.state_dict())
    assert restored.terms[0].multiplier == term.multiplier


def test_a_broken_step_leaves_the_multiplier_alone():
    term = Constraint("broken", lambda objective: torch.tensor([math.nan]), at_least=0)
    ELBO(term).differentiable_loss(model, guide)
    assert term.multiplier == pytest.approx(math.log(2))


def test_free_bits_drop_the_kls_gradient_below_the_floor_only(loss_and_grads):
    def gradient(*terms):
        return loss_and_grads(ELBO(*terms), model, guide)[1]

    assert_close(gradient(FreeBits("z", 1.0)), gradient(Annealing("z", 10)))
    assert_close(gradient(FreeBits("z", 0.001)), gradient())


@pytest.mark.parametrize("term", [partial(MinimumRate, "z", 3), partial(FreeBits, "z", 3)])
@pytest.mark.parametrize(
    ("handler", "share"),
    [
        (partial(poutine.scale, scale=7.0), 7),
        (partial(poutine.mask, mask=torch.arange(len(Y)) < 50), 0.25),
    ],
)
def test_a_bound_holds_for_each_sentence_under_a_scale_or_a_mask(term, handler, share):
    def penalty(model, guide):
        (elbo := ELBO(term())).loss(model, guide)
        return elbo.report.get("constraint.z") or elbo.report["free_bits.z"]

    expected = share * penalty(model, guide)
    assert penalty(handler(model), handler(guide)) == pytest.approx(expected, rel=1e-5)
