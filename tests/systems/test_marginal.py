"""`score` against the marginal likelihood by enumeration and by quadrature."""

import math

import pytest
import torch
import torch.nn.functional as F
from pyro import poutine
from torch.distributions import kl_divergence

from pyromt.data.batch import Batch
from pyromt.models.dcvae import DCVAE
from pyromt.models.micvae import MICVAE
from pyromt.models.vnmt import VNMT

SOURCES = ["The dog sleeps.", "You see the old house and the garden.", "Yes."]
TARGETS = ["Der Hund schläft.", "Du siehst das Haus.", "Ja, das ist gut."]


@pytest.fixture(params=[DCVAE, MICVAE, VNMT])
def system(request, corpus, small):
    size = {"dimensions": 1} if request.param is VNMT else {"variables": 2, "values": 3}
    system = request.param(corpus.vocabulary, **small, **size).eval().requires_grad_(False)
    system.precision = "float32"
    system.output.from_latent.weight *= 6  # so that z matters
    heads = system.posterior.loc.weight if request.param is VNMT else system.latent.to_logits
    heads *= 3  # so that the guide is far from the prior
    return system


def repeated(system, source, target, rows=1):
    return Batch(
        *(torch.tensor([ids] * rows) for ids in system.vocabulary.encode([source, target]))
    )


def log_marginal(system, source, target):
    """Sums p(z|x) p(y|x,z), with one row of the batch for each z."""
    if isinstance(system, VNMT):
        z, cell = torch.linspace(-8, 8, 161)[:, None], 0.1
    else:
        z, cell = F.one_hot(torch.cartesian_prod(torch.arange(3), torch.arange(3))).float(), 1
    batch = repeated(system, source, target, len(z))
    trace = poutine.trace(poutine.condition(system.model, {"z": z})).get_trace(batch)
    trace.compute_log_prob()
    joint = trace.nodes["z"]["log_prob"] + trace.nodes["y"]["log_prob"]
    return joint.logsumexp(0).item() + math.log(cell)


def test_many_samples_give_the_marginal_likelihood(system):
    expected = [log_marginal(system, *pair) for pair in zip(SOURCES, TARGETS, strict=True)]
    assert system.score(SOURCES, TARGETS, samples=8000) == pytest.approx(expected, abs=0.06)


def test_a_pairs_score_does_not_depend_on_its_batch(system):
    alone = [system.score([x], [y], samples=5)[0] for x, y in zip(SOURCES, TARGETS, strict=True)]
    assert system.score(SOURCES, TARGETS, samples=5) == pytest.approx(alone, abs=1e-3)


def test_evaluate_gives_the_marginal_nll_a_piece_and_the_kl_a_sentence(system):
    log_p, kl, pieces = 0, 0, 0
    for pair in zip(SOURCES, TARGETS, strict=True):
        batch = repeated(system, *pair)
        q, p = (poutine.trace(f).get_trace(batch).nodes["z"] for f in (system.guide, system.model))
        kl += kl_divergence(q["fn"], p["fn"]).item()
        log_p, pieces = log_p + log_marginal(system, *pair), pieces + batch.target.numel()
    metrics = system.evaluate(SOURCES, TARGETS, latent_samples=4000, beam=1, max_pieces=1)
    assert metrics["nll"] == pytest.approx(-log_p / pieces, abs=0.01)
    assert metrics["kl"] == pytest.approx(kl / 3, rel=1e-3)
