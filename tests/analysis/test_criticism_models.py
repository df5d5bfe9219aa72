from collections import Counter
from functools import partial
from itertools import combinations, pairwise

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import stats
from scipy.sparse import csr_array

from pyromt.analysis.criticism import counting, ngrams
from pyromt.analysis.criticism.effects import influence
from pyromt.analysis.criticism.fits import Fit
from pyromt.analysis.criticism.histograms import Histograms
from pyromt.analysis.criticism.inference import infer
from pyromt.analysis.criticism.lengths import PublishedLengths, SplineLengths, length_histograms
from pyromt.data.encoded import Encoded
from pyromt.data.symbols import EOS


def double(value):
    return torch.tensor(value, dtype=torch.float64)


def test_the_published_model_integrates_each_rate_out():
    model = PublishedLengths(length_histograms([np.array([12, 200])] * 2))
    draws = {"alpha": [3.0], "beta": [0.2], "eta": [1.0], "s": [[2.0, 9.0]]}
    group, training = np.exp(model.log_probs({k: double(v) for k, v in draws.items()})[0])
    assert training[12] == pytest.approx(0.0472512, abs=1e-7)
    assert group @ model.data.scores == pytest.approx(2 * 3 / 0.2)


@pytest.mark.parametrize("strength", [0.5, 30.0, 1e5])
def test_the_sparse_dirichlet_multinomial_is_the_dense_one(strength):
    generator = np.random.default_rng(0)
    mean = generator.dirichlet(np.ones(12))
    table = generator.poisson(2, (9, 12)) * (generator.random((9, 12)) < 0.4)
    cells, counts = ngrams.SparseCounts.of(table, mean), double(table)
    dense = dist.DirichletMultinomial(double(strength * mean), validate_args=False)
    orderings = (counts.sum(1) + 1).lgamma().sum() - (counts + 1).lgamma().sum()
    sparse = ngrams.SparseDirichletMultinomial(double(strength), cells).log_prob(cells.counts)
    assert sparse.item() == pytest.approx((dense.log_prob(counts).sum() - orderings).item())


@pytest.mark.parametrize(
    ("reach", "of_line"),
    [
        (0, list),
        (1, lambda ids: {10 * a + b for a, b in pairwise(ids)}),
        (256, lambda ids: {10 * a + b for a, b in combinations(ids, 2)}),
    ],
)
def test_events_match_plain_counting(reach, of_line, monkeypatch):
    monkeypatch.setattr(counting, "_EVENTS_AT_ONCE", 50)
    generator = np.random.default_rng(0)
    lines = [generator.integers(4, 10, generator.integers(9)).tolist() for _ in range(40)]
    chunks = counting.events(Encoded.of([*ids, EOS] for ids in lines), 10, reach)
    found = Counter(event for chunk in chunks for event in zip(*chunk, strict=True))
    assert found == Counter((row, key) for row, ids in enumerate(lines) for key in of_line(ids))


@pytest.mark.parametrize("method", ["svi", pytest.param("nuts", marks=pytest.mark.slow)])
def test_a_posterior_matches_quadrature(method):
    generator, theta = np.random.default_rng(1), np.full(20, 0.05)
    table = generator.multinomial(50, generator.dirichlet(30 * theta, 20))
    model = partial(ngrams.training_model, "beta", ngrams.SparseCounts.of(table, theta), 1e-3)
    grid = np.linspace(5, 150, 300)
    log_joint = [stats.dirichlet_multinomial.logpmf(table, b * theta, 50).sum() for b in grid]
    weights = np.exp(log_joint - np.max(log_joint) - 1e-3 * grid)
    mean = np.average(grid, weights=weights)
    deviation = np.average((grid - mean) ** 2, weights=weights) ** 0.5
    draws = infer(model, method).draws["beta"]
    assert draws.mean().item() == pytest.approx(mean, abs=0.25 * deviation)
    assert draws.std().item() == pytest.approx(deviation, rel=0.15)


def test_intervals_cover_known_tilts():
    generator, scores, base = np.random.default_rng(0), np.linspace(-3, 0, 12), np.full(12, 1 / 12)
    truth = generator.normal(1, 0.3, 150)
    counts = [generator.multinomial(2000, w / w.sum()) for w in np.exp(np.outer(truth, scores))]
    model = ngrams.Tilted(Histograms(scores, [csr_array([each]) for each in counts]), base)
    low, high = np.quantile(infer(model).draws["tilt"].numpy(), [0.05, 0.95], axis=0)
    assert 0.84 < np.mean((low < truth) & (truth < high)) < 0.96


def test_only_the_default_length_model_passes_its_own_check():
    generator = np.random.default_rng(0)
    data = length_histograms([generator.negative_binomial(20, 0.6, 1000) for _ in range(3)])
    models = SplineLengths(data), PublishedLengths(data)
    spline, published = (Fit("length", "abc", m, infer(m)).checks()["a"] for m in models)
    assert all(check["passes"] for check in spline.values())
    assert published["sd"]["low"] > 2 * published["sd"]["observed"]


def test_influences_give_the_spread_of_resampled_lines():
    generator, scores = np.random.default_rng(0), np.arange(5.0)
    lines = generator.poisson(generator.gamma(0.5, 4, (300, 5)))
    resampled = generator.multinomial(300, np.full(300, 1 / 300), 4000) @ lines
    spread = np.linalg.norm(influence(Histograms(scores, [csr_array(lines)]), 0))
    assert spread == pytest.approx((resampled @ scores / resampled.sum(1)).std(), rel=0.05)


def test_inference_leaves_the_callers_state_alone():
    pyro.param("loc", torch.ones(3))
    before = torch.get_rng_state()
    with torch.no_grad():
        infer(lambda: pyro.sample("a", dist.Normal(double(0.0), 1)))
    assert [*pyro.get_param_store()] == ["loc"] and pyro.param("loc").tolist() == [1, 1, 1]
    assert torch.equal(before, torch.get_rng_state())
