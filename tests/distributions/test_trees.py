from itertools import combinations, pairwise, product

import pyro
import pytest
import torch

from pyromt.distributions import TreeCRF

LABELS = 2


def trees(start, end, labels=LABELS):
    """Each n-ary tree as (its constituents, its dummy nodes), straight from the definition."""
    if end - start == 1:
        yield from (([(start, start, label)], []) for label in range(1, labels + 1))
    for count in range(1, end - start):
        for cuts in combinations(range(start + 1, end), count):
            options = [
                [*trees(a, b, labels), *[([], [(a, a, 0)])] * (b - a == 1)]
                for a, b in pairwise([start, *cuts, end])
            ]
            for label, *children in product(range(1, labels + 1), *options):
                real = [(start, end - 1, label), *(s for child in children for s in child[0])]
                dummies = [(cut, end - 1, 0) for cut in cuts[:-1]]
                yield real, dummies + [span for child in children for span in child[1]]


def enumerated(scores, length):
    """Every tree's chart, and its log-probability."""
    found = [*trees(0, length, scores.shape[-1] - 1)]
    charts = torch.zeros(len(found), *scores.shape[:2], dtype=torch.long)
    used = torch.zeros(len(found), *scores.shape, dtype=torch.bool)
    for number, (real, dummies) in enumerate(found):
        for first, last, label in real + dummies:
            charts[number, first, last], used[number, first, last, label] = label, True
    totals = scores.where(used, 0).sum((1, 2, 3))
    return charts, totals.log_softmax(0), totals.logsumexp(0), used


@pytest.fixture
def scores():
    return torch.randn(4, 4, 4, 1 + LABELS, dtype=torch.float64).requires_grad_()


@pytest.fixture
def crf(scores):
    return TreeCRF(scores, torch.tensor([1, 2, 3, 4]))


@pytest.mark.parametrize(
    ("labels", "counts"), [(1, [1, 4, 24, 176, 1440]), (2, [2, 18, 270, 5022, 104490])]
)
def test_zero_scores_count_each_tree_once(labels, counts):
    crf = TreeCRF(torch.zeros(5, 5, 5, 1 + labels, dtype=torch.float64), torch.arange(1, 6))
    assert crf.log_partition().exp().tolist() == pytest.approx(counts)
    assert crf.entropy().exp().tolist() == pytest.approx(counts)


@pytest.mark.parametrize("row", range(4))
def test_everything_equals_enumeration(crf, scores, row):
    charts, log_p, log_z, used = enumerated(scores[row], row + 1)
    marginals, noise = (log_p.exp()[:, None, None, None] * used).sum(0), torch.randn_like(scores[0])
    for ours, theirs in [
        (crf.log_partition()[row], log_z),
        (
            crf.log_prob(charts[:, None])[:, row] @ log_p.exp().detach() ** 2,
            log_p @ log_p.exp().detach() ** 2,
        ),
        (crf.entropy()[row], -(log_p.exp() * log_p).sum()),
        ((crf.marginals()[row] * noise).sum(), (marginals * noise).sum()),
    ]:
        torch.testing.assert_close(ours, theirs)
        grads = (torch.autograd.grad(each, scores, retain_graph=True) for each in (ours, theirs))
        torch.testing.assert_close(*grads)
    torch.testing.assert_close(crf.log_prob(charts[:, None])[:, row], log_p)
    best = charts[log_p.argsort(descending=True)[:30]]
    assert torch.equal(crf.mode[row], best[0])
    assert torch.equal(crf.top(30)[: len(best), row], best)
    assert not crf.top(30)[len(best) :, row].any()


def test_sample_frequencies_match_in_any_plates(crf, scores):
    with pyro.plate("draws", 20_000, dim=-2):
        drawn = pyro.sample("t", crf)
    for row in range(4):
        charts, log_p, *_ = enumerated(scores[row].detach(), row + 1)
        likely = log_p.argsort(descending=True)[:20]
        shares = (drawn[:, None, row] == charts[likely]).flatten(2).all(2).double().mean(0)
        expected = log_p[likely].exp()
        assert ((shares - expected).abs() < 4.5 * (expected / len(drawn)).sqrt()).all()
    assert crf.log_prob(drawn).isfinite().all()


def test_only_trees_have_probability():
    """Of all the 0-1 charts over three words, padded to four."""
    cells = [(0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2), (1, 0), (2, 3), (3, 3)]
    charts = torch.zeros(2 ** len(cells), 4, 4, dtype=torch.long)
    charts[:, *zip(*cells, strict=True)] = torch.tensor([*product((0, 1), repeat=len(cells))])
    log_p = TreeCRF(torch.randn(4, 4, 2), torch.tensor(3)).log_prob(charts)
    assert log_p.isfinite().sum() == 24
    assert log_p.logsumexp(0).item() == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize("label", [-1, 1 + LABELS, 1000])
def test_a_label_that_has_no_score_is_impossible(crf, label):
    best = crf.mode
    assert crf.log_prob(best.where(best == 0, label)).isneginf().all()


def test_forbidden_labels_leave_everything_finite():
    scores = torch.zeros(6, 6, 2)
    scores[..., 0] = scores[1, 2] = -torch.inf  # binary trees that lack one span
    crf = TreeCRF(scores.requires_grad_())
    assert crf.log_partition().exp().item() == pytest.approx(42 - 14, rel=1e-5)
    assert crf.entropy().exp().item() == pytest.approx(42 - 14, rel=1e-5)
    assert torch.autograd.grad(crf.entropy(), scores)[0].isfinite().all()
    assert crf.log_prob(torch.cat([crf.sample((50,)), crf.top(28)])).isfinite().all()
    assert not crf.top(29)[-1].any()


def test_whatever_lies_outside_a_sentence_is_ignored():
    scores = torch.randn(5, 5, 3)
    padded = scores.where(torch.ones(5, 5, dtype=torch.bool).triu()[..., None], torch.nan)
    padded[:, 3:] = torch.nan
    own, short = TreeCRF(padded.requires_grad_(), torch.tensor(3)), TreeCRF(scores[:3, :3])
    torch.testing.assert_close(own.entropy(), short.entropy())
    assert torch.equal(own.mode[:3, :3], short.mode)
    assert torch.autograd.grad(own.entropy(), padded)[0].isfinite().all()


@pytest.mark.cuda
def test_a_gpu_gives_the_cpus_chart(crf, scores):
    on_gpu = TreeCRF(scores.cuda(), torch.tensor([1, 2, 3, 4]).cuda())
    grads = [torch.autograd.grad(each.entropy().sum(), scores) for each in (crf, on_gpu)]
    torch.testing.assert_close(*grads)
    assert torch.equal(on_gpu.top(3).cpu(), crf.top(3))
    assert on_gpu.log_prob(on_gpu.sample((9,))).isfinite().all()
