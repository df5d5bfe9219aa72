from itertools import product

import pyro
import pyro.distributions as dist
import pytest
import torch
import torch.nn.functional as F
from pyro import poutine
from torch.testing import assert_close

from pyromt.distributions import GumbelOneHot
from pyromt.infer import ELBO, AggregateKL, Annealing, ScoreFunction
from pyromt.metrics.collapse import information

ALL, SOME = torch.tensor([True, True, True]), torch.tensor([True, False, True])


class Toy:
    """Three sentences with categorical variables, and a likelihood that is not linear in z."""

    def __init__(self, shape=(2, 3), mask=ALL, scale=1.0, family=GumbelOneHot):
        self.q, self.p, self.w = (pyro.param(n, torch.randn(3, *shape).double()) for n in "qpw")
        self.mask, self.scale, self.family = mask, scale, family

    def likelihood(self, z):
        return -((z * pyro.param("w")).flatten(-self.q.dim() + 1).sum(-1) ** 2)

    def model(self):
        with pyro.plate("pairs", 3), poutine.mask(mask=self.mask), poutine.scale(scale=self.scale):
            pyro.factor("y", self.likelihood(self._draw("p")))

    def guide(self):
        with pyro.plate("pairs", 3), poutine.mask(mask=self.mask), poutine.scale(scale=self.scale):
            self._draw("q")

    def _draw(self, name):
        return pyro.sample("z", self.family(logits=pyro.param(name)).to_event(self.q.dim() - 2))


def kl(q, p):
    return (q * (q / p).log()).sum()


@pytest.fixture
def assert_maximises(loss_and_grads, drawing):
    """Checks value and gradient against likelihood - penalty(q, p), over the unmasked rows."""

    def check(elbo, toy, penalty):
        z = torch.rand_like(toy.q).softmax(-1)
        loss, grads = loss_and_grads(elbo, toy.model, drawing(toy.guide, z))
        q, p = (logits.softmax(-1)[toy.mask] for logits in (toy.q, toy.p))
        expected = toy.scale * (penalty(q, p) - toy.likelihood(z)[toy.mask].sum())
        wanted = torch.autograd.grad(expected, [toy.q, toy.p, toy.w])
        assert loss == pytest.approx(expected.item())
        assert_close(grads, dict(zip("qpw", wanted, strict=True)))

    return check


@pytest.mark.parametrize(("step", "beta"), [(0, 0), (1, 0.25), (3, 0.75), (4, 1), (9, 1)])
def test_annealing_is_linear(step, beta, assert_maximises):
    elbo = ELBO(Annealing("z*", 4))
    elbo.step = step
    assert_maximises(elbo, Toy(), lambda q, p: beta * kl(q, p))


@pytest.mark.parametrize("term", [Annealing("z", 0), Annealing("other", 4)])
def test_annealing_leaves_the_rest_alone(term, assert_maximises):
    assert_maximises(ELBO(term), Toy(), kl)


CASES = [{}, {"mask": SOME, "scale": 2.5}, {"shape": (4,)}, {"shape": (2, 2, 3)}]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_aggregate_kl_is_the_kl_of_batch_means_for_each_sentence(case, assert_maximises):
    elbo = ELBO(AggregateKL("z"))
    assert_maximises(elbo, Toy(**case), lambda q, p: len(q) * kl(q.mean(0), p.mean(0)))


@pytest.mark.parametrize("case", CASES, ids=str)
def test_aggregate_kl_can_leave_a_share_to_the_own_kl(case, assert_maximises):
    def penalty(q, p):
        return 0.3 * kl(q, p) + 0.7 * len(q) * kl(q.mean(0), p.mean(0))

    assert_maximises(ELBO(AggregateKL("z", own_share=0.3)), Toy(**case), penalty)


@pytest.mark.parametrize("shape", [(2, 3), (4,)])
def test_particles_are_not_pooled_with_sentences(shape):
    toy = Toy(shape)
    elbo = ELBO(AggregateKL("z"), num_particles=2, vectorize_particles=True)
    elbo.loss(toy.model, toy.guide)
    expected = 3 * kl(toy.q.softmax(-1).mean(0), toy.p.softmax(-1).mean(0))
    assert elbo.report["aggregate_kl.z"] == pytest.approx(expected.item())


def test_mean_kl_is_information_plus_aggregate_kl_plus_the_priors_share():
    toy, elbo = Toy(), ELBO(AggregateKL("z"))
    elbo.loss(toy.model, toy.guide)
    q, p = toy.q.softmax(-1), toy.p.softmax(-1)
    rest = (q * (p.mean(0) / p).log()).sum().item() / 3
    parts = information([GumbelOneHot(toy.q)]) + elbo.report["aggregate_kl.z"] / 3 + rest
    assert elbo.report["kl.z"] / 3 == pytest.approx(parts)


def exact(logits):
    return GumbelOneHot(logits, "none")


def without_analytic_kl(logits):
    return exact(logits) if logits is pyro.param("p") else dist.OneHotCategorical(logits=logits)


@pytest.mark.parametrize(
    ("family", "estimator"), [(exact, "analytic KL"), (without_analytic_kl, "sampled KL")]
)
@pytest.mark.parametrize("case", [{}, {"mask": SOME, "scale": 2.5}], ids=str)
def test_the_score_function_is_unbiased(family, estimator, case, loss_and_grads, drawing):
    toy, elbo = Toy((1, 3), family=family, **case), ELBO(ScoreFunction("z", "log_p.y", "absent"))
    q, p = toy.q.softmax(-1), toy.p.softmax(-1)
    mean, expected = dict.fromkeys("qpw", 0), toy.scale * kl(q[toy.mask], p[toy.mask])
    for values in product(range(3), repeat=3):
        z = F.one_hot(torch.tensor(values), 3)[:, None].double()
        chance = (q * z).sum(-1).prod()
        expected = expected - chance * toy.scale * toy.likelihood(z)[toy.mask].sum()
        _, grads = loss_and_grads(elbo, toy.model, drawing(toy.guide, z))
        mean = {name: mean[name] + chance.detach() * grads[name] for name in mean}
        assert not grads["q"][~toy.mask].any()
    assert elbo.estimators["z"] == estimator
    assert_close(tuple(mean.values()), torch.autograd.grad(expected, [toy.q, toy.p, toy.w]))


@pytest.mark.parametrize("mask", [ALL, SOME])
def test_the_baseline_cancels_a_reward_that_sentences_share(mask, loss_and_grads):
    toy, elbo = Toy(family=exact, mask=mask), ELBO(ScoreFunction("z", "log_p.y"))
    _, before = loss_and_grads(elbo, toy.model, toy.guide)
    toy.likelihood = lambda z: Toy.likelihood(toy, z) - 100
    assert_close(loss_and_grads(elbo, toy.model, toy.guide)[1], before)


def test_a_reparameterised_site_gets_no_second_gradient(loss_and_grads):
    toy = Toy()
    with_term = loss_and_grads(ELBO(ScoreFunction("z", "log_p.y")), toy.model, toy.guide)
    assert_close(with_term, loss_and_grads(ELBO(), toy.model, toy.guide))


def test_an_exact_sample_without_a_score_function_is_refused():
    toy = Toy(family=exact)
    with pyro.validation_enabled(False), pytest.raises(ValueError, match="ScoreFunction"):
        ELBO().loss_and_grads(toy.model, toy.guide)
