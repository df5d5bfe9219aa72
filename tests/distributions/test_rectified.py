from itertools import product

import pyro
import pyro.distributions as dist
import pytest
import torch
from torch.distributions import kl_divergence
from torch.testing import assert_close

from pyromt.distributions import HardKuma, HardUniform, Rectified
from pyromt.infer import ELBO

FINE_GRID = (torch.arange(200_000).double() + 0.5) / 200_000


def double(*values):
    return [torch.tensor(value, dtype=torch.float64, requires_grad=True) for value in values]


def hard_concrete():
    logistic = dist.Logistic(*double(0.3, 1.5))
    return Rectified(dist.TransformedDistribution(logistic, dist.transforms.SigmoidTransform()))


GATES = {
    "kuma": lambda: HardKuma(*double(0.5, 0.8)),
    "peaked kuma": lambda: HardKuma(*double(9.0, 100.0)),
    "uniform": lambda: HardUniform(*double(0.1, 0.3)),
    "concrete": hard_concrete,
}


@pytest.mark.parametrize(
    ("shapes", "expected"),
    [
        ((1.0, 1.0), [0.083333, 0.083333, 0.500000, 0.566086, 0.927828]),
        ((0.5, 0.5), [0.156599, 0.206332, 0.536519, 0.894201, 0.463672]),
        ((0.3, 1.0), [0.474510, 0.025766, 0.212149, 0.740786, 0.521887]),
        ((2.0, 3.0), [0.020689, 0.004075, 0.449158, 0.036548, 1.555725]),
    ],
)
def test_hard_kumas_masses_mean_entropy_and_kl(shapes, expected):
    q = HardKuma(*shapes)
    masses = q.log_prob(torch.tensor([0.0, 1.0])).exp()
    found = [*masses, q.mean, q.entropy(), kl_divergence(q, HardUniform())]
    assert_close(torch.stack(found), torch.tensor(expected), atol=3e-6, rtol=0)


@pytest.mark.parametrize("name", GATES)
def test_probability_sums_to_one_and_samples_follow_it(name):
    gate = GATES[name]()
    p0, p1 = gate.log_prob(torch.tensor([0.0, 1.0]).double()).exp().tolist()
    density, drawn = gate.log_prob(FINE_GRID).exp(), gate.sample((100_000,))
    assert p0 + p1 + density.mean().item() == pytest.approx(1, abs=1e-7)
    for point in (0, 0.2, 0.6, 0.9999999):
        below = p0 + (density * (point > FINE_GRID)).mean().item()
        assert (drawn <= point).double().mean().item() == pytest.approx(below, abs=0.006)


@pytest.mark.parametrize(("one", "other"), list(product(GATES, repeat=2)))
def test_kl_matches_a_fine_grid(one, other):
    q, p, ends = GATES[one](), GATES[other](), torch.tensor([0.0, 1.0]).double()
    at_ends, between = (
        q.log_prob(h).exp() * (q.log_prob(h) - p.log_prob(h)) for h in (ends, FINE_GRID)
    )
    assert_close(kl_divergence(q, p), at_ends.sum() + between.mean(), atol=1e-5, rtol=1e-5)


def test_hard_kuma_is_a_rectified_kumaraswamy():
    shapes, values = double(0.7, 2.5), torch.tensor([0, 1e-3, 0.4, 1]).double()
    general = Rectified(dist.Kumaraswamy(*shapes))
    assert_close(HardKuma(*shapes).log_prob(values), general.log_prob(values))


def test_the_kls_gradient_matches_finite_differences():
    def kl(a, b, p0, p1):
        return kl_divergence(HardKuma(a, b), HardUniform(p0, p1))

    assert torch.autograd.gradcheck(kl, double([0.5, 4.0], 0.5, 0.4, [[0.4], [0.1]]))


@pytest.mark.parametrize("family", [HardKuma, HardUniform])
def test_a_samples_gradient_is_that_of_the_mean(family):
    parameters = double(0.3, 0.5)
    gate = family(*parameters)
    exact = torch.autograd.grad(gate.mean, parameters, retain_graph=True)
    sampled = torch.autograd.grad(gate.rsample((200_000,)).mean(), parameters)
    assert_close(sampled, exact, atol=0.01, rtol=0)


def test_the_elbo_takes_the_exact_kl_inside_a_plate():
    def sampling(gate):
        with pyro.plate("words", 3):
            pyro.sample("gates", gate().expand([2]).to_event(1))

    a, elbo = pyro.param("a", torch.tensor(0.5)), ELBO()
    elbo.loss_and_grads(lambda: sampling(HardUniform), lambda: sampling(lambda: HardKuma(a, 0.5)))
    assert elbo.estimators == {"gates": "analytic KL"}
    assert a.grad.item() / 6 == pytest.approx(0.534, abs=1e-3)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_extreme_shapes_stay_finite_in_float32(device):
    grid = torch.tensor([1e-6, 1e-2, 0.1, 1, 10, 100], device=device)
    a, b = (part.clone().requires_grad_() for part in torch.meshgrid(grid, grid, indexing="ij"))
    q = HardKuma(a, b)
    drawn = q.rsample((2000,))
    kl = kl_divergence(q, HardUniform(torch.full_like(a, 0.4)))
    for result in (drawn, q.log_prob(drawn), kl, q.mean):
        grads = torch.autograd.grad(result.sum(), (a, b), retain_graph=True)
        assert all(part.isfinite().all() for part in (result, *grads))
    assert_close(q.entropy(), HardKuma(a.double(), b.double()).entropy().float(), atol=1e-4, rtol=0)


def test_masses_above_one_are_refused():
    with pytest.raises(ValueError, match="between"):
        HardUniform(0.7, 0.7)
