"""Each system's loss against its paper's formulas, written out a sentence at a time."""

from collections import Counter
from dataclasses import replace
from itertools import product

import pyro
import pytest
import torch
import torch.nn.functional as F
from pyro import poutine
from torch.testing import assert_close

from pyromt.data.batch import Batch
from pyromt.data.symbols import EOS, FIRST_OUTPUT, PAD
from pyromt.models.dcvae import DCVAE
from pyromt.models.micvae import MICVAE
from pyromt.models.transformer import Transformer
from pyromt.models.vnmt import VNMT

PAIRS = Batch(
    torch.tensor([[11, 12, 13, EOS], [14, EOS, PAD, PAD], [12, 15, EOS, PAD]]),
    torch.tensor([[21, 21, 22, EOS, PAD], [21, 23, EOS, PAD, PAD], [24, 22, 25, 21, EOS]]),
)
TEXT = torch.tensor([[31, 32, 31, EOS], [33, EOS, PAD, PAD]])
SMALL = {"variables": 2, "values": 3}
ALL_OFF = {"aggregate_kl": False, "bow_weight": 0.0, "mixture": 0.0}


@pytest.fixture
def make(corpus, small):
    plain = small | {"dropout": 0.0, "word_dropout": 0.0, "label_smoothing": 0.0}
    return lambda system, **settings: system(corpus.vocabulary, **plain | settings).double()


def unpadded(ids):
    return [row[row != PAD] for row in ids]


def kl(q, p):
    return (q * (q / p).log()).sum()


def softmax(system, vectors):
    return (vectors @ system.network.embedding.table[FIRST_OUTPUT:].T).softmax(-1)


def log_likelihood(system, x, y, code=None, mixture=0.0):
    states = system.network.decode(system.network.encode(x[None]), y[None])
    if code is not None:
        weight = torch.cat([system.output.from_state.weight, system.output.from_latent.weight], 1)
        states = torch.cat([states, code.expand_as(states)], 1) @ weight.T
    probs = decoder = softmax(system, states)
    if mixture:
        probs = (1 - mixture) * decoder + mixture * softmax(system, code)  # Eq. 12
    share = system.settings.label_smoothing
    own = probs[range(len(y)), y - FIRST_OUTPUT].log()
    return ((1 - share) * own + share * decoder.log().mean(1)).sum()


def read(network, heads, *sides):
    """One distribution for each row of the padded `sides`, from that row alone."""
    rows = zip(*map(unpadded, sides), strict=True)
    return [heads(*(network.encode(ids[None]) for ids in texts)) for texts in rows]


def categoricals(system, *sides):
    return torch.cat([each.mean for each in read(system.network, system.latent, *sides)])


def gumbel_softmax(q, temperature):
    return ((q.log() - (-torch.rand_like(q).log()).log()) / temperature).softmax(-1)


def embed(system, z):
    return torch.einsum("nkc,kcd->nd", z, system.latent.embeddings)


def likelihoods(system, codes, mixture=0.0):
    rows = zip(unpadded(PAIRS.source), unpadded(PAIRS.target), codes, strict=True)
    return torch.stack([log_likelihood(system, *row, mixture) for row in rows])


def bag_term(system, codes):
    """Eq. 11."""
    counts = [Counter(y[:-1].tolist()) for y in unpadded(PAIRS.target)]
    in_batch, total = sum(counts, Counter()), 0
    for count, bag in zip(counts, softmax(system, codes), strict=True):
        u = {word: count[word] / in_batch[word] for word in count}
        total += sum(u[word] * bag[word - FIRST_OUTPUT].log() for word in u) / sum(u.values())
    return total


def reconstruction(system, side, codes):
    bags = softmax(system, system.monolingual.heads[side](codes))
    return sum(
        bag[x - FIRST_OUTPUT].log().sum() for bag, x in zip(bags, unpadded(TEXT), strict=True)
    )


def loss_of(system, batch=PAIRS, step=0):
    """Leaves the random state as it was, so that the formulas draw the same noise."""
    elbo = system.elbo()
    elbo.step = step
    with torch.random.fork_rng([]):
        return elbo.differentiable_loss(system.model, system.guide, batch)


def assert_maximises(system, loss, objective):
    assert_close(-loss, objective, rtol=1e-6, atol=1e-6)
    parameters = list(system.parameters())
    grads = (torch.autograd.grad(x, parameters, materialize_grads=True) for x in (-loss, objective))
    assert_close(*grads, rtol=1e-5, atol=1e-5)


def drawing(guide, z):
    trace = poutine.trace(guide).get_trace(PAIRS)
    trace.nodes["z"]["value"] = z
    return poutine.replay(guide, trace)


def test_transformer(make):
    system = make(Transformer, label_smoothing=0.1)
    assert_maximises(system, loss_of(system), likelihoods(system, [None] * 3).sum())


def test_vnmt(make):
    system = make(VNMT, dimensions=3, anneal_steps=10)
    loss = loss_of(system, replace(PAIRS, monolingual={"target": TEXT}), step=3)

    def gaussians(heads, *sides):
        found = read(system.network, heads, *sides)
        return torch.cat([each.mean for each in found]), torch.cat([each.stddev for each in found])

    def draw(loc, scale):
        return system.embed(loc + scale * torch.randn_like(loc))

    def gaussian_kl(loc, scale, prior_loc=0, prior_scale=1):
        ratio, gap = scale / prior_scale, (loc - prior_loc) / prior_scale
        return ((ratio**2 + gap**2 - 1) / 2 - ratio.log()).sum()

    q, p = gaussians(system.posterior, *PAIRS.pair), gaussians(system.prior, PAIRS.source)
    objective = likelihoods(system, draw(*q)).sum() - 0.3 * gaussian_kl(*q, *p)
    q = gaussians(system.prior, TEXT)
    objective += reconstruction(system, "target", draw(*q)) - 0.3 * gaussian_kl(*q)
    assert_maximises(system, loss, objective)


@pytest.mark.parametrize(("step", "beta"), [(3, 0.3), (10, 1.0)])
def test_dcvae(step, beta, make):
    system = make(DCVAE, anneal_steps=10, **SMALL)
    loss = loss_of(system, step=step)
    q, p = categoricals(system, *PAIRS.pair), categoricals(system, PAIRS.source)
    codes = embed(system, gumbel_softmax(q, 1.0))
    assert_maximises(system, loss, likelihoods(system, codes).sum() - beta * kl(q, p))


def test_the_dcvae_bound_falls_short_by_the_kl_to_the_true_posterior(make):
    system = make(DCVAE, anneal_steps=0, relaxation="none", **SMALL)
    q, p = categoricals(system, *PAIRS.pair), categoricals(system, PAIRS.source)
    bound, guide, joint = 0, [], []
    for values in product(range(3), repeat=2):
        z = F.one_hot(torch.tensor(values), 3).double().expand(3, -1, -1)
        guide.append((q * z).sum(2).prod(1))
        joint.append((p * z).sum(2).prod(1) * likelihoods(system, embed(system, z)).exp())
        for n in range(3):
            one = poutine.mask(mask=torch.arange(3) == n)
            loss = system.elbo().loss(one(system.model), one(drawing(system.guide, z)), PAIRS)
            bound -= guide[-1][n] * loss
    evidence = torch.stack(joint).sum(0)
    assert_close(
        evidence.log().sum() - bound, kl(torch.stack(guide), torch.stack(joint) / evidence)
    )


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"own_kl": 0.5},
        {"aggregate_kl": False, "own_kl": 0.5},
        {"bow_weight": 0.0},
        {"bow_weight": 2.0},
        {"mixture": 0.0},
        {"guide_reads": "pair"},
        {"temperature": 0.5},
        {"label_smoothing": 0.1},
    ],
    ids=str,
)
def test_micvae(changes, make):
    paper = {"bow_weight": 1.0, "mixture": 0.1, "own_kl": 0.0, "guide_reads": "target"}
    system = make(MICVAE, **SMALL, **paper | changes)
    loss, settings = loss_of(system), system.settings
    evidence = PAIRS.pair if settings.guide_reads == "pair" else [PAIRS.target]
    q, p = categoricals(system, *evidence), categoricals(system, PAIRS.source)
    codes = embed(system, gumbel_softmax(q, settings.temperature))
    objective = likelihoods(system, codes, settings.mixture).sum()
    objective += settings.bow_weight * bag_term(system, codes)
    if settings.aggregate_kl:
        aggregate = len(q) * kl(q.mean(0), p.mean(0))  # Eq. 6, summed over the sentences
        objective -= (1 - settings.own_kl) * aggregate + settings.own_kl * kl(q, p)
    else:
        objective -= kl(q, p)
    assert_maximises(system, loss, objective)


def test_micvae_with_every_ingredient_off_is_dcvae(make):
    shared = SMALL | {"guide_reads": "pair", "anneal_steps": 10}
    micvae, dcvae = make(MICVAE, **shared, **ALL_OFF), make(DCVAE, **shared)
    dcvae.load_state_dict(micvae.state_dict())
    assert_close(loss_of(micvae, step=3), loss_of(dcvae, step=3))


@pytest.mark.parametrize("side", ["source", "target"])
@pytest.mark.parametrize("model", [DCVAE, MICVAE])
def test_the_monolingual_term_subtracts_its_kl(model, side, make):
    system = make(model, anneal_steps=0, monolingual_weight=0.7, **SMALL)
    loss = loss_of(system, replace(PAIRS, monolingual={side: TEXT})) - loss_of(system)
    torch.rand(3, 2, 3, dtype=torch.float64)  # the pairs' noise comes first
    q = categoricals(system, TEXT)
    own = system.settings.own_kl if model is MICVAE else 1
    penalty = (1 - own) * len(q) * kl(q.mean(0), 1 / 3) + own * kl(q, 1 / 3)  # Eq. 13 at own = 0
    codes = embed(system, gumbel_softmax(q, system.settings.temperature))
    assert_maximises(system, loss, 0.7 * (reconstruction(system, side, codes) - penalty))


def test_without_a_relaxation_micvaes_mean_gradient_is_exact(make):
    settings = {"relaxation": "none", "label_smoothing": 0.1, "own_kl": 0.0}
    system = make(MICVAE, variables=1, values=2, guide_reads="target", **settings)
    q, p = categoricals(system, PAIRS.target), categoricals(system, PAIRS.source)
    loss, objective = 0, -3 * kl(q.mean(0), p.mean(0))
    for values in product(range(2), repeat=3):
        z = F.one_hot(torch.tensor(values), 2)[:, None].double()
        chance, codes, guide = (q * z).sum(2).prod(), embed(system, z), drawing(system.guide, z)
        loss += chance.detach() * system.elbo().differentiable_loss(system.model, guide, PAIRS)
        reward = likelihoods(system, codes, system.settings.mixture).sum()
        objective += chance * (reward + system.settings.bow_weight * bag_term(system, codes))
    assert_maximises(system, loss, objective)


@pytest.mark.parametrize("model", [Transformer, VNMT, DCVAE, MICVAE])
def test_vectorised_particles_average_the_losses_of_their_draws(model, make):
    system = make(model, label_smoothing=0.1)
    batch, elbo = replace(PAIRS, monolingual={"source": TEXT}), system.elbo()
    elbo.step = 300
    plate = pyro.plate("particles", 2, dim=-2)
    together = poutine.trace(plate(system.guide)).get_trace(batch)
    total = elbo.loss(plate(system.model), poutine.replay(plate(system.guide), together), batch)
    for particle in range(2):
        alone = poutine.trace(system.guide).get_trace(batch)
        for name in {"z", "z_source"} & set(alone.nodes):
            alone.nodes[name]["value"] = together.nodes[name]["value"][particle]
        total -= elbo.loss(system.model, poutine.replay(system.guide, alone), batch)
    assert total == pytest.approx(0, abs=1e-6)
