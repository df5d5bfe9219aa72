import math

import pytest
import torch
from pyro.distributions import Normal

from pyromt.distributions import GumbelOneHot
from pyromt.metrics.collapse import collapse_metrics, information


def in_batches(logits):
    """Of uneven sizes, which a mean of batch means would get wrong."""
    return [GumbelOneHot(part).to_event(1) for part in logits.split([1, len(logits) - 1])]


def from_the_joint(probs):
    """sum_k I(z_k; n), from the table of p(n, z_k)."""
    joint = probs / len(probs)
    return (joint * (joint / joint.sum(0) / joint.sum(2, keepdim=True)).log()).sum().item()


def test_categorical_metrics_equal_their_definitions():
    q, p = (2 * torch.randn(2, 7, 3, 4)).softmax(-1)
    expected = {
        "kl": (q * (q / p).log()).sum().item() / 7,
        "information_x": from_the_joint(p),
        "information_y": from_the_joint(q),
    }
    found = collapse_metrics(in_batches(q.log()), in_batches(p.log()))
    assert found == pytest.approx(expected, rel=1e-5)


def test_categorical_information_runs_from_zero_to_its_ceiling():
    assert information(in_batches(torch.randn(4, 16).expand(9, 4, 16))) == pytest.approx(
        0, abs=1e-9
    )
    distinct = 100 * torch.eye(16)[:, None].expand(16, 4, 16)
    assert information(in_batches(distinct)) == pytest.approx(4 * math.log(16))


def test_gaussian_information_equals_quadrature():
    loc, scale = torch.tensor([[-1.0], [0.5], [2.0]]), torch.tensor([[0.3], [1.5], [0.6]])
    z = torch.linspace(-12, 12, 4001)
    log_each = Normal(loc, scale).log_prob(z)
    log_ratio = log_each - log_each.logsumexp(0) + math.log(3)
    expected = torch.trapezoid(log_each.exp() * log_ratio, z).mean().item()
    # A second dimension that every sentence shares must add nothing.
    padded = (torch.cat([part, torch.full_like(part, 2.0)], 1) for part in (loc, scale))
    batch = Normal(*padded).to_event(1)
    assert information([batch] * 600) == pytest.approx(expected, abs=0.05)


def test_gaussian_information_runs_from_zero_to_log_n():
    same, apart = (Normal(gap * torch.arange(8.0)[:, None], 0.1).to_event(1) for gap in (0, 50))
    assert information([same]) == pytest.approx(0, abs=1e-6)
    assert information([apart]) == pytest.approx(math.log(8))
