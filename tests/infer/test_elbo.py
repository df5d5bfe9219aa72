import math

import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine
from pyro.infer import SVI, TraceMeanField_ELBO
from torch.distributions import constraints
from torch.testing import assert_close

from pyromt.infer import ELBO, NotFinite

DATA = torch.tensor([[0.5, -1.0], [2.0, 0.3], [-0.7, 1.1]])
MASK = torch.tensor([True, False, True])


def programs(prior=dist.Normal, scale=1.0, mask=True, subsample=None):
    """A global latent, a local one, a deterministic site and a factor."""

    def model():
        shared = pyro.sample("shared", dist.Normal(0.0, 1.0))
        loc = pyro.param("prior", torch.tensor([0.1, -0.2]))
        rows = pyro.plate("rows", 3, subsample_size=subsample)
        with rows as chosen, poutine.scale(scale=scale), poutine.mask(mask=mask):
            z = pyro.sample("z", prior(loc, 1.5).to_event(1))
            mean = pyro.deterministic("mean", z + shared[..., None], event_dim=1)
            pyro.sample("y", dist.Normal(mean, 1.0).to_event(1), obs=DATA[chosen])
            pyro.factor("penalty", -z.abs().sum(-1))

    def guide():
        pyro.sample("shared", dist.Normal(pyro.param("shared_loc", torch.tensor(0.3)), 0.5))
        loc = pyro.param("loc", DATA / 2)
        spread = pyro.param("spread", torch.tensor(0.7), constraints.positive)
        rows = pyro.plate("rows", 3, subsample_size=subsample)
        with rows as chosen, poutine.scale(scale=scale), poutine.mask(mask=mask):
            pyro.sample("z", dist.Normal(loc[chosen], spread).to_event(1))

    return model, guide


@pytest.fixture
def assert_equals_pyro(loss_and_grads):
    def check(model, guide, **options):
        ours = loss_and_grads(ELBO(**options), model, guide)
        pyros = loss_and_grads(TraceMeanField_ELBO(**options), model, guide)
        assert_close(ours, pyros, rtol=1e-5, atol=1e-5)

    return check


@pytest.mark.parametrize("prior", [dist.Normal, dist.Cauchy], ids=["analytic", "sampled"])
@pytest.mark.parametrize(
    "handlers", [{}, {"scale": 2.5}, {"mask": MASK}, {"mask": False}, {"subsample": 2}], ids=str
)
@pytest.mark.parametrize(
    "particles", [{}, {"num_particles": 3}, {"num_particles": 3, "vectorize_particles": True}]
)
def test_without_terms_it_equals_pyro(prior, handlers, particles, assert_equals_pyro):
    assert_equals_pyro(*programs(prior, **handlers), **particles)


def test_an_auxiliary_site_equals_pyro(assert_equals_pyro):
    model, guide = programs()

    def extended():
        noise = dist.Normal(0.0, pyro.param("noise_scale", torch.tensor(2.0)))
        pyro.sample("noise", noise, infer={"is_auxiliary": True})
        guide()

    assert_equals_pyro(model, extended)


def test_a_conditioned_latent_is_scored_as_observed(assert_equals_pyro):
    model, guide = programs()
    with pyro.validation_enabled(False):  # Pyro warns that the guide still draws it
        assert_equals_pyro(poutine.condition(model, {"z": DATA}), guide)


@pytest.mark.parametrize("method", ["loss", "differentiable_loss"])
def test_the_other_entry_points_equal_pyro(method):
    losses = []
    for elbo in ELBO(), TraceMeanField_ELBO():
        pyro.set_rng_seed(1)
        losses.append(getattr(elbo, method)(*programs()))
    assert_close(*losses, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("prior", "estimator"), [(dist.Normal, "analytic KL"), (dist.Cauchy, "sampled KL")]
)
def test_the_report_names_each_part_and_estimator(prior, estimator):
    elbo = ELBO()
    loss, report = elbo.loss(*programs(prior)), elbo.report
    assert elbo.estimators["z"] == estimator
    assert report["kl.shared"] == pytest.approx((0.3**2 + 0.5**2 - 1) / 2 - math.log(0.5))
    likelihood = report["log_p.y"] + report["log_p.penalty"]
    assert loss == pytest.approx(report["kl.shared"] + report["kl.z"] - likelihood)


def test_only_training_counts_steps():
    elbo, resumed = ELBO(), ELBO()
    elbo.loss_and_grads(*programs())
    elbo.differentiable_loss(*programs())
    elbo.loss(*programs())
    resumed.load_state_dict(elbo.state_dict())
    assert resumed.step == 2


def test_a_latent_that_the_guide_omits_is_refused():
    with pytest.raises(ValueError, match="'shared'"):
        ELBO().loss(programs()[0], lambda: None)


@pytest.mark.parametrize(
    ("value", "message"),
    [(-1.0, "Step 3: the loss at log_p.root "), (0.0, "Step 3: the gradient at weight ")],
)
def test_not_finite_names_the_step_and_site_and_changes_nothing(value, message):
    weight = pyro.param("weight", torch.tensor(1.0))

    def model(x):
        pyro.factor("sound", pyro.param("other", torch.tensor(1.0)))
        pyro.factor("root", (pyro.param("weight") * x).sqrt())

    svi = SVI(model, lambda x: None, pyro.optim.SGD({"lr": 0.1}), ELBO())
    svi.step(1.0)
    svi.step(1.0)
    before = weight.item()
    with pyro.validation_enabled(False), pytest.raises(NotFinite, match=message):
        svi.step(value)
    assert weight.item() == before
    assert math.isfinite(svi.step(1.0))
