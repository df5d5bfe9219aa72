from itertools import product

import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from torch.distributions import Bernoulli, Independent, kl_divergence
from torch.testing import assert_close

from pyromt.distributions import Bits, SparseMAP, Sparsemax, TopKSparsemax, TreeCRF, Trees
from pyromt.distributions.latents import Bit, importance_draws
from pyromt.distributions.sparse import sparsemax
from pyromt.distributions.sparsemap import active_set

from .test_trees import enumerated


def vectors(bits, budget=None):
    every = torch.tensor([*product((0, 1), repeat=bits)]).double()
    return every[every.sum(1) <= (bits if budget is None else budget)]


def nearest_mean(columns, scores):
    """By a general solver, over the weights of every structure."""
    a, s = columns.numpy(), scores.detach().numpy()
    found = minimize(
        lambda q: (((q @ a - s) ** 2).sum() / 2, a @ (q @ a - s)),
        np.full(len(a), 1 / len(a)),
        jac=True,
        bounds=[(0, 1)] * len(a),
        constraints={"type": "eq", "fun": lambda q: q.sum() - 1},
        options={"ftol": 1e-14, "maxiter": 500},
    )
    return torch.from_numpy(found.x @ a)


def test_sparsemax_is_the_nearest_distribution():
    assert sparsemax(torch.tensor([1, 0.5, -1])).tolist() == [0.75, 0.25, 0]
    scores = torch.randn(5, 7).double().requires_grad_()
    for row, found in zip(scores, sparsemax(scores), strict=True):
        assert_close(found, nearest_mean(torch.eye(7).double(), row), atol=1e-6, rtol=0)
    assert torch.autograd.gradcheck(sparsemax, scores)


def test_a_score_on_the_threshold_is_outside_the_support():
    jacobian = torch.autograd.functional.jacobian(sparsemax, torch.tensor([1.0, 0.0, -torch.inf]))
    assert not jacobian.any()


@pytest.mark.parametrize("budget", [None, 0, 1, 3])
@pytest.mark.parametrize("k", [1, 2, 3, 10, 100])
def test_the_k_best_bit_vectors_are_those_of_enumeration(k, budget):
    scores, every = torch.randn(40, 7).double() + 0.3, vectors(7, budget)
    scores[:10, 4:] = -torch.inf
    bits = Bits(scores, budget)
    codes, exist = bits.best(bits.scores, k)
    totals = scores[:, None].where(codes > 0, 0).sum(2).where(exist, -torch.inf)
    expected = scores[:, None].where(every > 0, 0).sum(2).topk(min(k, len(every))).values
    assert_close(totals[:, : len(every)], expected)
    assert not exist[:, len(every) :].any()


def test_top_k_with_a_smaller_support_is_sparsemax_over_all_vectors():
    scores, every = torch.randn(30, 6).double().requires_grad_(), vectors(6)
    q = TopKSparsemax(Bits(scores), 12)
    assert 1 < q.sizes.max() < 12
    found, expected = q.log_prob(every[:, None]).exp().T, sparsemax(scores @ every.T)
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(each.square().sum(), scores) for each in (found, expected)))


def test_sparsemap_of_free_bits_is_nested():
    q = SparseMAP(Bits(torch.tensor([0.9, -0.3, 0.4, 1.7, 0.2])))
    nested = torch.tensor([[0, 0, 0, 1, 0], [1, 0, 0, 1, 0], [1, 0, 1, 1, 0], [1, 0, 1, 1, 1]])
    assert_close(q.mean, torch.tensor([0.9, 0, 0.4, 1, 0.2]))
    assert_close(q.log_prob(nested).exp(), torch.tensor([0.1, 0.5, 0.2, 0.2]))


def test_the_active_set_finds_the_closed_form():
    scores = torch.rand(20, 12).double() * 1.4 - 0.2
    codes, weights = active_set(Bits(scores))
    assert_close((weights[..., None] * codes).sum(1), scores.clamp(0, 1))
    assert weights.count_nonzero(1).max() <= 13


def test_sparsemap_under_a_budget_is_the_nearest_mean():
    scores = torch.rand(6, 5).double().requires_grad_()
    q = SparseMAP(Bits(scores, 2))
    assert q.atoms()[0].sum(-1).max() == 2
    for row, mean in zip(scores, q.mean, strict=True):
        assert_close(mean, nearest_mean(vectors(5, 2), row), atol=1e-5, rtol=0)
    assert torch.autograd.gradcheck(lambda s: SparseMAP(Bits(s, 2)).mean, scores[:2])
    assert SparseMAP(Bits(scores, 2), k=2).sizes.max() == 2


def test_sparse_trees_agree_with_enumeration():
    scores, lengths = (torch.randn(2, 3, 3, 3).double() / 2).requires_grad_(), torch.tensor([3, 2])
    trees = Trees(TreeCRF(scores, lengths))
    top, nearest = TopKSparsemax(trees, 20), SparseMAP(trees)
    for row, length in enumerate(lengths.tolist()):
        charts, log_probs, _, used = enumerated(scores[row], length)
        assert_close(top.log_prob(charts[:, None])[:, row].exp(), sparsemax(log_probs))
        columns = used.flatten(1).double()
        mean = nearest.log_prob(charts[:, None])[:, row].exp() @ columns
        assert_close(mean, nearest_mean(columns, scores[row].flatten()), atol=1e-5, rtol=0)


def test_samples_entropy_and_kl_follow_the_probabilities():
    q = Sparsemax(torch.tensor([[1, 0.5, -1], [0, 0, 5]])).expand((3, 2))
    counts = torch.nn.functional.one_hot(q.sample((4000,)), 3).float().mean((0, 1))
    assert_close(counts, torch.tensor([[0.75, 0.25, 0], [0, 0, 1]]), atol=0.015, rtol=0)
    assert q.mode.tolist() == [[0, 2]] * 3
    uniform = torch.distributions.Categorical(torch.ones(3))
    assert_close(kl_divergence(q, uniform), np.log(3) - q.entropy())
    assert q.entropy()[0].tolist() == pytest.approx([0.562335, 0], abs=1e-6)


def test_importance_sampling_reaches_what_the_guide_leaves_out():
    q, effects = TopKSparsemax(Bits(torch.randn(2, 4))), torch.randn(4)
    z, log_weights = importance_draws(Bit(torch.full((4,), 0.3)).to_event(1), [q], 20_000, [1, 2])
    every, prior = vectors(4).float(), Independent(Bernoulli(torch.full((4,), 0.3)), 1)
    exact = (prior.log_prob(every) + every @ effects).logsumexp(0)
    assert_close((log_weights + z @ effects).logsumexp(0), exact.expand(2), atol=0.03, rtol=0)


@pytest.mark.parametrize("family", [TopKSparsemax, SparseMAP])
@pytest.mark.parametrize("budget", [None, 2])
def test_diverged_scores_give_nan_and_no_error(family, budget):
    assert family(Bits(torch.full((2, 4), torch.nan), budget)).mean.isnan().all()


@pytest.mark.cuda
@pytest.mark.parametrize("family", [TopKSparsemax, SparseMAP])
def test_a_gpu_gives_the_same_means(family):
    scores = torch.randn(3, 4, 4, 3).double() / 2
    for build in (lambda s: Bits(s.flatten(1), 5), lambda s: Trees(TreeCRF(s))):
        assert_close(family(build(scores.cuda())).mean.cpu(), family(build(scores)).mean)


@pytest.mark.parametrize("score", [0.0, 0.5, 1.0])
def test_at_a_tie_a_constant_loss_has_no_gradient_and_the_batch_does_not_matter(score):
    scores = torch.stack([torch.full((4,), score), torch.rand(4)]).requires_grad_()
    alone, beside = SparseMAP(Bits(scores[:1])), SparseMAP(Bits(scores))

    def gradient(loss):
        return torch.autograd.grad(loss.sum(), scores, retain_graph=True)[0]

    assert_close(gradient(100 * alone.atoms()[1]), torch.zeros(2, 4))
    assert_close(gradient(alone.mean[0]), gradient(beside.mean[0]))
