from itertools import product

import numpy as np
import pytest
import torch
from pyro import poutine
from scipy import stats
from scipy.integrate import quad
from torch.testing import assert_close

import pyromt
from pyromt import Batch, Examples
from pyromt.infer import ELBO, Objective, ScoreFunction
from pyromt.models.rationale import Rationale, _share, _transitions
from pyromt.nn.sharing import shared_work

TEXTS = ["a b c d", "d a"]
EXAMPLES = Examples(TEXTS, ["yes", "no"]).encode(300)
WORDS = EXAMPLES.vocabulary.encode_texts(TEXTS).padded(np.arange(2))
BATCH = Batch(WORDS, torch.tensor([[2], [1]]), {})
LENGTHS = torch.tensor([4, 2])


def rationale(**settings):
    """With larger weights, so that its gates and labels differ from word to word."""
    system = Rationale(EXAMPLES.vocabulary, width=8, dropout=0.0, **settings)
    for weight in system.parameters():
        weight.detach().mul_(3)
    return system


def objective_of(system, batch):
    with shared_work():
        guide = poutine.trace(system.guide).get_trace(batch)
        model = poutine.trace(poutine.replay(system.model, guide)).get_trace(batch)
    return Objective(model, guide, 0, lambda: None)


def copies(count):
    return BATCH[torch.arange(2).repeat(count)]


@pytest.mark.parametrize("dependent", [False, True])
@pytest.mark.parametrize("gates", ["hardkuma", "bernoulli"])
@torch.no_grad()
def test_the_expected_share_and_transitions_are_those_of_draws(gates, dependent):
    objective = objective_of(rationale(gates=gates, dependent=dependent), copies(4000))
    read = objective.sites["z"].value.view(4000, 2, 4) > 0
    assert not read[:, 1, 2:].any()
    expected = {_share: read.sum(2).float().mean(0) / LENGTHS}
    if not dependent:  # the published formula takes neighbours to be independent
        changes = [read[:, row, :n].diff().sum() / n / 4000 for row, n in enumerate(LENGTHS)]
        expected[_transitions] = torch.stack(changes)
    for statistic, mean in expected.items():
        assert_close(statistic(objective).view(4000, 2).mean(0), mean, atol=0.015, rtol=0)


@torch.no_grad()
def test_dependent_gates_are_drawn_as_they_are_scored():
    selection = rationale(gates="bernoulli", dependent=True).selection(WORDS[:1])
    every = torch.tensor([*product((0.0, 1.0), repeat=4)])[:, None]
    chances = selection.log_prob(every).exp()[:, 0]
    counts = (selection.sample((20_000,))[:, 0] == every).all(2).float().mean(1)
    assert chances.sum().item() == pytest.approx(1)
    assert_close(counts, chances, atol=0.01, rtol=0)
    off, on = selection.given(every[[0, 8]]).mean[:, 0]
    assert off[0] == on[0] and (off[1:] - on[1:]).abs().min() > 1e-4


def test_reinforce_has_the_gradient_of_enumeration():
    system, x = rationale(gates="bernoulli"), WORDS[:1]
    system.head.weight.detach().mul_(5)
    every = torch.tensor([*product((0.0, 1.0), repeat=4)])[:, None]
    rewards = system.labels(x, every).logits[..., 1]
    exact = -(system.selection(x).log_prob(every).exp() * rewards).sum()
    [term] = [term for term in system.elbo().terms if isinstance(term, ScoreFunction)]
    batch = BATCH[torch.zeros(5000, dtype=torch.long)]
    sampled = ELBO(term).differentiable_loss(system.model, system.guide, batch) / 5000
    found, expected = (
        torch.autograd.grad(loss, system.selector.head.weight)[0] for loss in (sampled, exact)
    )
    assert (found - expected).norm() < 0.1 * expected.norm()


def kl_by_integration(shapes, prior):
    """With q(pi) the best of all densities: -log of the integral of p(pi) exp(-KL(z | pi))."""

    def gate(a, b):
        def density(h):
            k = (h + 0.1) / 1.2
            return a * b * k ** (a - 1) * (1 - k**a) ** (b - 1) / 1.2

        between = quad(lambda h: density(h) * np.log(density(h) / 0.2), 0, 1)[0]
        return 1 - (1 - (1 / 12) ** a) ** b, (1 - (11 / 12) ** a) ** b, between

    at_0, at_1, between = np.array([gate(*pair) for pair in shapes]).T

    def integrand(pi):
        ends = at_0 * np.log(at_0 / (0.8 * (1 - pi))) + at_1 * np.log(at_1 / (0.8 * pi))
        return prior.pdf(pi) * np.exp(-(ends + between).sum())

    return -np.log(quad(integrand, 0, 1, epsabs=0)[0])


@torch.no_grad()
def test_the_beta_bernoulli_kl_is_exact_on_every_draw():
    system = rationale(prior="beta-bernoulli", share=0.2, kl_weight=0.5)
    shapes = torch.nn.functional.softplus(system.selection(WORDS).outputs).tolist()
    prior, elbo = stats.beta(20, 80), system.elbo()
    expected = sum(kl_by_integration(shapes[row][:n], prior) for row, n in enumerate(LENGTHS))
    for _ in range(3):
        loss = elbo.loss(system.model, system.guide, BATCH)
        assert loss + elbo.report["log_p.y"] == pytest.approx(0.5 * expected, abs=1e-3)


@torch.no_grad()
def test_an_unread_word_cannot_change_the_label():
    system, changed = rationale(), WORDS.clone()
    changed[0, 1] = WORDS[0, 3]
    for gate, same in [(0.0, True), (0.1, False)]:
        z = torch.tensor([[1, gate, 0.5, 1], [1, 1, 0, 0]])
        assert torch.equal(system.labels(WORDS, z).logits, system.labels(changed, z).logits) == same


@pytest.mark.parametrize(
    "settings", [{}, {"dependent": True}, {"gates": "bernoulli"}, {"gates": "none"}]
)
def test_a_prediction_does_not_depend_on_its_neighbours(settings):
    system = rationale(**settings)
    [alone], [_, blank, padded] = system.classify(["d a"]), system.classify(["a b " * 9, "", "d a"])
    assert blank is None and len(padded.gates) == 2
    assert [alone.probability, *alone.gates] == pytest.approx(
        [padded.probability, *padded.gates], abs=1e-5
    )


@pytest.mark.slow
@pytest.mark.parametrize("gates", ["hardkuma", "bernoulli"])
def test_it_learns_to_read_the_noun_that_gives_the_topic(gates, tmp_path):
    run = pyromt.fit("rationale", tmp_path, gates=gates, width=32, steps=400, batch_tokens=512)
    system, (texts, labels) = pyromt.load(run), Examples.demo("test").sides
    metrics = system.evaluate(texts, labels)
    assert metrics["accuracy"] > 90 and 15 < metrics["selected"] < 40
    [found] = system.classify(["I need my goat ."])
    assert found.label == "country" and found.gates[3] == max(found.gates) > 0


def test_a_share_far_from_its_target_is_reported():
    assert not rationale().diagnose({"selected": 35.0})
    assert "select 100%" in rationale().diagnose({"selected": 100.0})[0]


@pytest.mark.slow
@pytest.mark.parametrize("gates", ["hardkuma", "bernoulli"])
def test_a_bound_on_transitions_neither_opens_nor_shuts_every_gate(gates, tmp_path):
    run = pyromt.fit("rationale", tmp_path, gates=gates, transitions=0.2, width=32)
    found = pyromt.load(run).evaluate(*Examples.demo("test").sides)
    assert found["accuracy"] > 90 and 10 < found["selected"] < 50
