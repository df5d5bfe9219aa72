"""Likelihoods and gradients against enumeration, and links against known ones."""

import math
import shutil
from itertools import product

import pytest
import torch
from pyro import poutine
from pyro.infer import SVI
from torch.distributions import kl_divergence
from torch.testing import assert_close

import pyromt
from pyromt import Batch, Corpus
from pyromt.data.demo import sentences
from pyromt.data.symbols import EOS, PAD
from pyromt.data.toy import toy_pairs
from pyromt.distributions.links import diagonal
from pyromt.infer import FusedAdamW
from pyromt.models.bitvector import BitVector
from pyromt.models.ibm1 import IBM1
from pyromt.models.multitask import Multitask

X, Y = [10, 20, 30], [40, 50]
BATCH = Batch(torch.tensor([[*X, EOS, PAD]]), torch.tensor([[*Y, EOS, PAD]]))
BITS = torch.tensor([[*bits, 0, 0] for bits in product((0, 1), repeat=len(X))]).double()


def randomised(system):
    for parameter in system.double().parameters():
        parameter.detach().normal_(std=0.5)
    return system


def each_vector(system):
    """log q, log prior and log-likelihood, as [vectors, words], from the system's networks."""
    a = BITS[:, None, None]
    log_q, log_prior = (
        d.log_prob(a) for d in (system.posterior(*BATCH.pair), system.prior(*BATCH.pair))
    )
    x = system.embed.weight[X]
    mean = BITS[:, :3] @ x / (BITS.sum(1, keepdim=True) + 1e-10)
    log_y = ((system.unaligned + mean) @ system.output[EOS:].T).log_softmax(1)
    return log_q[:, 0, :2], log_prior[:, 0, :2], log_y[:, [y - EOS for y in Y]]


def drawing(system, first, second):
    trace = poutine.trace(system.guide).get_trace(BATCH)
    trace.nodes["a"]["value"] = BITS[[first, second, 0, 0]][None]
    return poutine.replay(system.guide, trace)


def train(system, corpus, steps, rate):
    elbo = system.elbo()
    svi = SVI(system.model, system.guide, FusedAdamW(system.parameters(), rate, 20), elbo)
    while elbo.step < steps:
        for batch in corpus.batches(512):
            svi.step(batch)
            for _ in elbo.revisits():
                svi.step(batch)
    return system


def test_ibm1_is_the_sum_over_all_alignments(corpus):
    system = randomised(IBM1(corpus.vocabulary, width=4))
    t = (system.lexicon(torch.tensor([EOS, *X])) @ system.output[EOS:].T).softmax(1)
    alignments = product(range(4), repeat=2)
    expected = sum(t[a, Y[0] - EOS] * t[b, Y[1] - EOS] / 16 for a, b in alignments).log()
    loss = system.elbo().differentiable_loss(system.model, system.guide, BATCH)
    assert_close(-loss, expected)
    assert_close(system.log_likelihoods(BATCH, 1)[0, :2].sum(), expected)
    grads = [torch.autograd.grad(x, list(system.parameters())) for x in (-loss, expected)]
    assert_close(*grads)


@pytest.mark.parametrize("prior", ["constant", "length", "diagonal"])
def test_the_elbo_falls_short_by_the_kl_to_the_true_posterior(prior, corpus):
    system = randomised(BitVector(corpus.vocabulary, width=4, prior=prior))
    log_q, log_prior, log_y = each_vector(system)
    evidence, elbo = (log_prior + log_y).logsumexp(0), 0
    for a, b in product(range(8), repeat=2):
        chance = (log_q[a, 0] + log_q[b, 1]).exp()
        elbo -= chance * system.elbo().loss(system.model, drawing(system, a, b), BATCH)
    gap = (log_q.exp() * (log_q - (log_prior + log_y - evidence))).sum()
    assert_close(evidence.sum() - elbo, gap, rtol=0, atol=1e-3)
    sampled = system.log_likelihoods(BATCH, 40_000)[0, :2].double()
    assert_close(sampled, evidence, rtol=0, atol=0.05)


@pytest.mark.parametrize("estimator", ["reinforce", "baseline", "self-critic", "ppo", "ppo again"])
def test_each_estimators_expected_gradient_is_the_elbos(estimator, corpus):
    system = randomised(BitVector(corpus.vocabulary, width=4, estimator=estimator.split()[0]))
    names, parameters = zip(*system.named_parameters(), strict=True)
    log_q, log_prior, log_y = each_vector(system)
    kl = kl_divergence(system.posterior(*BATCH.pair), system.prior(*BATCH.pair))[0, :2].sum()
    assert_close(kl, (log_q.exp() * (log_q - log_prior)).sum(), rtol=0, atol=1e-3)
    # PPO's further steps leave the model's own part of the gradient out.
    reward = log_y.detach() if estimator == "ppo again" else log_y
    expected = torch.autograd.grad(
        kl - (log_q.exp() * reward).sum(), parameters, materialize_grads=True
    )
    mean = [0] * len(parameters)
    for a, b in product(range(8), repeat=2):
        elbo = system.elbo()
        elbo.terms[1].moments = torch.tensor([1.0, -3.0, 10.0])
        loss = elbo.differentiable_loss(system.model, drawing(system, a, b), BATCH)
        if estimator == "ppo again":
            [loss, _] = [
                elbo.differentiable_loss(system.model, system.guide, BATCH) for _ in elbo.revisits()
            ]
        grads = torch.autograd.grad(loss, parameters, materialize_grads=True)
        chance = (log_q[a, 0] + log_q[b, 1]).exp().detach()
        mean = [total + chance * grad for total, grad in zip(mean, grads, strict=True)]
    found, expected = (dict(zip(names, side, strict=True)) for side in (mean, expected))
    assert_close(found, expected, rtol=0, atol=1e-3)
    if estimator == "ppo again":
        assert not any(found[name].any() for name in ("embed.weight", "output", "unaligned"))


def test_hardkumas_expected_gradient_matches_quadrature(corpus):
    system = randomised(BitVector(corpus.vocabulary, width=4, estimator="hardkuma", links=1))
    batch = Batch(torch.tensor([[10, 20, EOS]]), torch.tensor([[40, EOS]]))
    q, p = system.posterior(*batch.pair).base_dist, system.prior(*batch.pair).base_dist
    # Each gate is 0, one of 200 midpoints, or 1.
    values = torch.cat([torch.zeros(1), (torch.arange(200) + 0.5) / 200, torch.ones(1)]).double()
    widths = torch.tensor([1, *[1 / 200] * 200, 1])
    chances = q.log_prob(values[:, None, None, None]).exp()[:, 0, 0, :2] * widths[:, None]
    gates = torch.nn.functional.pad(torch.cartesian_prod(values, values), (0, 1))
    log_y = system.words(batch.source, gates[:, None, None]).log_prob(torch.tensor(40))
    elbo = chances[:, 0] @ log_y.view(202, 202) @ chances[:, 1] - kl_divergence(q, p)[0, 0].sum()
    parameters = [system.scores.normalisers, system.unaligned]
    many = Batch(*(side.repeat(20_000, 1) for side in batch.pair))
    loss = system.elbo().differentiable_loss(system.model, system.guide, many) / 20_000
    grads = [torch.autograd.grad(x, parameters) for x in (loss, -elbo)]
    assert_close(loss, -elbo, rtol=0, atol=0.02)
    assert_close(*grads, rtol=0.05, atol=0.01)


def test_the_priors_are_as_published(corpus):
    def chances(**settings):
        return BitVector(corpus.vocabulary, **settings).prior(*BATCH.pair).base_dist

    assert_close(chances(prior="constant", constant=0.2).probs[0, 0, :3], torch.full([3], 0.2))
    assert_close(chances(prior="length", links=2).probs[0, 0, :3], torch.full([3], 0.5))
    assert chances(prior="length", links=9).probs.max() == pytest.approx(0.99)
    shape = chances(prior="length", links=1, estimator="hardkuma").a[0, 0, 0]
    assert shape == pytest.approx(math.log(1 - 1 / 4) / math.log(1 / 12))
    weights = torch.tensor([math.exp(-4 * abs(i / 3 - 1 / 2)) for i in (1, 2, 3)])
    found = diagonal(*(side > EOS for side in BATCH.pair))[0, 0]
    assert_close(found, torch.cat([0.92 * weights / weights.sum(), torch.zeros(2)]))


def test_the_toy_task_is_as_described():
    sources, targets, links = toy_pairs(20_000)
    assert len({word for line in targets for word in line.split()} - {"."}) == 891
    assert [source.replace("@@ ", "") for source in sources] == targets
    assert sum(map(len, links)) / 20_000 == pytest.approx(12.46, abs=0.15)
    assert all(len(own) == len(x.split()) for own, x in zip(links, sources, strict=True))


@pytest.mark.slow
def test_bitvector_beats_any_one_link_model_on_the_toy_task():
    corpus, test = BitVector.prepare(Corpus(*toy_pairs(3000)[:2])), toy_pairs(100, seed=1)
    system = train(BitVector(corpus.vocabulary, width=32, links=2), corpus, 300, 0.03)
    assert system.evaluate(*test[:2], gold=test.links, latent_samples=1)["aer"] < 25


@pytest.mark.parametrize(
    ("model", "settings", "rate", "most"),
    [
        (IBM1, {"width": 32}, 0.03, 35),
        (BitVector, {"width": 32, "estimator": "ppo"}, 0.03, 35),
        (BitVector, {"width": 32, "estimator": "hardkuma"}, 0.03, 45),
        (Multitask, {"size": "tiny", "layers": 1, "dropout": 0.0}, 0.01, 35),
    ],
)
@pytest.mark.slow
def test_learns_the_demo_links(model, settings, rate, most, corpus):
    system = train(model(corpus.vocabulary, **settings), corpus, 150, rate)
    gold = [pair.links for pair in sentences("test")]
    assert pyromt.aer(system.align(*corpus.sides), gold)["aer"] < most


def test_both_tasks_train_the_shared_encoder_and_embeddings(corpus, small):
    system, batch = Multitask(corpus.vocabulary, **small), next(corpus.batches(128))
    torch.nn.init.normal_(system.scores.from_target.weight)
    elbo = system.elbo()
    shared = [system.network.embedding.table, system.network.encoder[0].own.project_in.weight]
    without_translator = poutine.block(system.model, hide=["y"])
    aligner = type(elbo)(*elbo.terms[1:]).differentiable_loss(
        without_translator, system.guide, batch
    )
    translator = (
        -poutine.trace(system.model).get_trace(batch).nodes["y"]["fn"].log_prob(batch.target)
    )
    for loss in (aligner, translator.sum()):
        assert all(grad.any() for grad in torch.autograd.grad(loss, shared))


def test_a_run_keeps_the_hmm_that_its_prior_came_from(files, tmp_path):
    sides = Corpus.read(*files["train"]).sides
    links = pyromt.align(*sides, out=tmp_path / "hmm")
    options = {"prior": "hmm", "hmm": tmp_path / "hmm", "vocabulary_size": 330, "width": 8}
    run = pyromt.fit("bitvector", tmp_path / "run", steps=1, learning_rate=1e-9, **files, **options)
    shutil.rmtree(tmp_path / "hmm")
    pyromt.fit("bitvector", run.rename(tmp_path / "moved"), resume=True, steps=2)
    # Words have many pieces here, and an untrained guide is nearly its prior.
    assert pyromt.aer(pyromt.align(*sides, run=tmp_path / "moved"), links)["aer"] < 5


def test_the_hmm_prior_needs_an_hmm(corpus):
    with pytest.raises(pyromt.UserError, match="--prior hmm and --hmm RUN go together"):
        BitVector(corpus.vocabulary, prior="hmm")
