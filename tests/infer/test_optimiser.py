import copy
import math

import pyro
import pytest
import torch
from pyro.infer import SVI
from torch import nn
from torch.testing import assert_close

from pyromt.infer import ELBO, FusedAdamW


def backward(network, step):
    """Inputs alternate in size, so that some steps are clipped and some are not."""
    x = torch.randn(5, 3, generator=torch.Generator().manual_seed(step))
    (network(x).square().sum() * (10 if step % 2 else 0.01)).backward()


@pytest.mark.parametrize("clip_norm", [1.0, math.inf])
def test_it_equals_adamw_with_global_clipping(clip_norm):
    ours = nn.Linear(3, 4)
    plain = copy.deepcopy(ours)
    fused = FusedAdamW(ours.parameters(), 0.05, warmup=3, weight_decay=0.2, clip_norm=clip_norm)
    groups = [{"params": [plain.weight]}, {"params": [plain.bias], "weight_decay": 0}]
    adam = torch.optim.AdamW(groups, betas=(0.9, 0.98), eps=1e-8, weight_decay=0.2)
    for step, share in enumerate([1 / 3, 2 / 3, 1, (3 / 4) ** 0.5, (3 / 5) ** 0.5, (3 / 6) ** 0.5]):
        backward(ours, step)
        fused(set(ours.parameters()))
        backward(plain, step)
        nn.utils.clip_grad_norm_(plain.parameters(), clip_norm)
        for group in adam.param_groups:
            group["lr"] = 0.05 * share
        adam.step()
        adam.zero_grad()
        assert_close(ours.state_dict(), plain.state_dict())


def test_it_resumes_exactly():
    def train(network, optimiser, steps):
        for step in steps:
            backward(network, step)
            optimiser()

    first = nn.Linear(3, 4)
    optimiser = FusedAdamW(first.parameters(), 0.05, warmup=4, clip_norm=1)
    train(first, optimiser, range(3))
    second = copy.deepcopy(first)
    resumed = FusedAdamW(second.parameters(), 0.05, warmup=4, clip_norm=1)
    resumed.set_state(copy.deepcopy(optimiser.get_state()))
    train(first, optimiser, range(3, 6))
    train(second, resumed, range(3, 6))
    assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)


def test_a_parameter_that_it_was_not_given_is_refused():
    known = nn.Parameter(torch.ones(()))

    def model():
        pyro.factor("fit", pyro.param("known", known) * pyro.param("stray", torch.ones(())))

    with pytest.raises(ValueError, match="1 of the model's parameters"):
        SVI(model, lambda: None, FusedAdamW([known], 0.1), ELBO()).step()
