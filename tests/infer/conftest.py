import pyro
import pytest
import torch
from pyro import poutine


@pytest.fixture
def loss_and_grads():
    """An ELBO's loss and each parameter's gradient, always from the same random state."""

    def run(elbo, model, guide):
        pyro.set_rng_seed(1)
        loss, grads = elbo.loss_and_grads(model, guide), {}
        for name, leaf in pyro.get_param_store().named_parameters():
            grads[name] = torch.zeros_like(leaf) if leaf.grad is None else leaf.grad
            leaf.grad = None
        return loss, grads

    return run


@pytest.fixture
def drawing():
    """A guide that draws the given z, which stays a latent site."""

    def fix(guide, z):
        trace = poutine.trace(guide).get_trace()
        trace.nodes["z"]["value"] = z
        return poutine.replay(guide, trace)

    return fix
