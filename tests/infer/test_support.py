from itertools import product

import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine
from torch.testing import assert_close

from pyromt.distributions import Bits, SparseMAP, Sparsemax, TopKSparsemax
from pyromt.infer import ELBO, SumSupport

VECTORS = torch.tensor([*product((0, 1), repeat=4)]).double()
BITS = dist.Bernoulli(torch.full((4,), 0.3).double()).to_event(1)
FAMILIES = {
    "sparsemax": (Sparsemax, dist.Categorical(torch.ones(4).double()), torch.arange(4)),
    "topk": (lambda s: TopKSparsemax(Bits(s), 3), BITS, VECTORS),
    "sparsemap": (lambda s: SparseMAP(Bits(s)), BITS, VECTORS),
    "budget": (lambda s: SparseMAP(Bits(s, 1)), BITS, VECTORS),
}


class Toy:
    def __init__(self, family):
        self.family, self.prior, self.every = FAMILIES[family]
        self.x, self.real = torch.randn(6, 3).double(), torch.arange(6) != 2
        self.reader = pyro.param("reader", torch.randn(3, 4).double() / 3)
        self.writer = pyro.param("writer", torch.randn(4, 3).double())
        self.decoded = 0

    def likelihood(self, z):
        self.decoded = (mean := (z @ self.writer if z.is_floating_point() else self.writer[z]))
        return dist.Normal(mean.tanh(), 1).to_event(1)

    def model(self, x, real, total=60):
        with pyro.plate("data", total, subsample=torch.arange(len(x))), poutine.mask(mask=real):
            pyro.sample("x", self.likelihood(pyro.sample("z", self.prior)), obs=x)

    def guide(self, x, real, total=60):
        with pyro.plate("data", total, subsample=torch.arange(len(x))), poutine.mask(mask=real):
            pyro.sample("z", self.family(x @ self.reader))

    def dense_loss(self):
        z = self.every[:, None]
        q = self.family(self.x @ self.reader).log_prob(z).exp()
        log_q = q.clamp(min=1e-300).log()
        bound = q * (self.likelihood(z).log_prob(self.x) + self.prior.log_prob(z) - log_q)
        return -10 * bound[:, self.real].sum()


@pytest.mark.parametrize("broadcast", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_value_and_gradient_are_dense_enumerations_on_every_call(family, broadcast):
    toy, elbo = Toy(family), ELBO(SumSupport("z", broadcast), max_plate_nesting=1)
    losses = [elbo.differentiable_loss(toy.model, toy.guide, toy.x, toy.real) for _ in range(2)]
    first, second, dense = (
        (loss, *torch.autograd.grad(loss, [toy.reader, toy.writer]))
        for loss in (*losses, toy.dense_loss())
    )
    assert_close(first, dense)
    assert_close(first, second, atol=0, rtol=0)
    assert first[1].abs().sum() > 0 and elbo.estimators["z"] == "exact sum"


@pytest.mark.parametrize("family", FAMILIES)
def test_the_decoder_sees_the_support_alone(family):
    toy, elbo = Toy(family), ELBO(SumSupport("z"))
    elbo.loss(toy.model, toy.guide, toy.x, toy.real, total=6)
    sizes = toy.family(toy.x @ toy.reader).sizes
    assert len(toy.decoded) == sizes.sum() < 6 * len(toy.every)
    assert elbo.report["support.z"] == pytest.approx(sizes[toy.real].sum().item())


@pytest.mark.parametrize("dim", [-1, -2])
def test_latents_before_and_after_the_site_are_drawn_as_usual(dim):
    """A global g, then u for each example, the category given both, and v given the category."""
    x, seen = torch.randn(5, 3).double(), {}
    table, zero = torch.randn(3).double(), torch.zeros(()).double()

    def program(x, guiding):
        x = x.view(len(x), *[1] * (-1 - dim), 3)
        g = pyro.sample("g", dist.Normal(zero + guiding, 1))
        with pyro.plate("data", len(x), dim=dim):
            u = pyro.sample("u", dist.Normal(zero, 1))
            scores = x * (g + u)[..., None] / 3
            seen.setdefault("q", Sparsemax(scores)), seen.setdefault("u", u)
            z = pyro.sample("z", Sparsemax(scores) if guiding else dist.Categorical(logits=0 * x))
            pyro.sample("v", dist.Normal(table[z] * guiding, 1))
            if not guiding:
                pyro.factor("y", u * table[z])

    loss = ELBO(SumSupport("z")).loss(lambda x: program(x, False), lambda x: program(x, True), x)
    z = torch.arange(3).view(3, *[1] * -dim)
    each = seen["u"] * table[z] - table[z] ** 2 / 2 - torch.tensor(3.0).log()
    bound = (seen["q"].log_prob(z).exp() * each).sum() + seen["q"].entropy().sum() - 0.5
    assert loss == pytest.approx(-bound.item())


def test_a_model_that_cannot_be_repeated_is_refused():
    toy, elbo = Toy("sparsemax"), ELBO(SumSupport("z"))
    with pytest.raises(ValueError, match="Pass others by keyword"):
        elbo.loss(toy.model, toy.guide, toy.x, toy.real, 60)
    toy.family = lambda scores: dist.Categorical(logits=scores)
    with pytest.raises(ValueError, match="no support to sum over"):
        elbo.loss(toy.model, toy.guide, toy.x, toy.real)
