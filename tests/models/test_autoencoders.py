"""The sentence VAE and AEVNMT against quadrature and enumeration."""

import itertools
import math

import pyro
import pytest
import torch
from pyro import poutine
from pyro.distributions import Normal
from torch.testing import assert_close

import pyromt
from pyromt import Batch, Corpus
from pyromt.data.symbols import EOS, PAD
from pyromt.distributions.latents import factors
from pyromt.infer import ELBO, Constraint, MinimumRate, SampleComponent, SumSupport
from pyromt.metrics.collapse import rate, usage
from pyromt.models.aevnmt import AEVNMT
from pyromt.models.sentence_vae import SentenceVAE
from pyromt.nn.weak import LexicalGenerator, NonAutoregressive, WeakGenerator

GRID = torch.linspace(-9, 9, 361).double()
X = torch.tensor([[7, 9, 300, EOS], [301, EOS, PAD, PAD]])


@pytest.fixture
def tiny(corpus):
    def build(kind=SentenceVAE, **settings):
        system = kind(corpus.vocabulary, width=8, layers=1, dropout=0.0, **settings)
        for name, parameter in system.named_parameters():
            if "feed.maps" in name and "state" not in name:  # so that z matters
                parameter.detach().mul_(3)
        return system.double().eval()

    return build


def likelihoods(system, batch, z):
    """Each text's log-likelihood, for one z at a time."""
    found = []
    for value in z:
        model = poutine.condition(system.model, {"z": value.expand(len(batch), -1)})
        sites = poutine.trace(model).get_trace(batch).nodes
        found.append([sites[n]["fn"].log_prob(sites[n]["value"]) for n in "xy" if n in sites])
    return [torch.stack(column) for column in zip(*found, strict=True)]


def log_integral(log_values):
    return log_values.logsumexp(0) + (GRID[1] - GRID[0]).log()


def flat_gradient(value, module):
    return torch.cat([g.flatten() for g in torch.autograd.grad(value, [*module.parameters()])])


def first_batch(corpus, sides):
    lines = [side[:1] for side in corpus.sides[:sides]]
    return lines, next(Corpus(*lines).encode(corpus.vocabulary).batches())


@pytest.mark.parametrize(
    "settings", [{}, {"feed": "state", "prior": "mog"}, {"prior": "vamp", "guide": "mixture"}]
)
@torch.no_grad()
def test_importance_sampling_and_the_elbos_gap_equal_quadrature(tiny, corpus, settings):
    system, (lines, batch) = tiny(dimensions=1, **settings), first_batch(corpus, 1)
    for weight in system.sentence.feed.parameters():  # a posterior that is plainly not the guide
        weight *= 4
    system.space.posterior.head[-1].bias += 0.7
    z = GRID[:, None, None]
    joint = likelihoods(system, batch, z[:, 0])[0] + system.prior().log_prob(z)
    evidence, log_q = log_integral(joint), system.posterior(batch).log_prob(z)
    assert system.score(*lines, samples=4000) == pytest.approx(evidence.tolist(), abs=0.04)

    gap = torch.trapezoid(log_q.exp() * (log_q - (joint - evidence)), GRID, dim=0).item()
    metrics = system.evaluate(lines[0] * 200, latent_samples=1)
    assert gap > 0.1
    assert evidence.item() - metrics["elbo"] == pytest.approx(gap, rel=0.2)
    words = len(lines[0][0].split()) + 1
    assert metrics["elbo_word_perplexity"] == pytest.approx(math.exp(-metrics["elbo"] / words))


@pytest.mark.parametrize(
    "settings", [{"guide_reads": "pair"}, {"architecture": "rnn", "feed": "state"}]
)
@torch.no_grad()
def test_a_translations_score_is_the_joint_over_the_sources_marginal(tiny, corpus, settings):
    system, (lines, batch) = tiny(AEVNMT, dimensions=1, **settings), first_batch(corpus, 2)
    source, target = likelihoods(system, batch, GRID[:, None])
    source = source + Normal(0, 1).log_prob(GRID[:, None])
    expected = log_integral(source + target) - log_integral(source)
    assert system.score(*lines, samples=3000) == pytest.approx(expected.tolist(), abs=0.05)


def test_hardkuma_importance_sampling_covers_the_point_masses(tiny, corpus):
    system, (lines, batch) = tiny(dimensions=1, prior="hardkuma"), first_batch(corpus, 1)
    z = torch.linspace(0, 1, 51).double()
    each = likelihoods(system, batch, z[:, None])[0][:, 0].exp()
    expected = (0.4 * each[0] + 0.4 * each[-1] + 0.2 * torch.trapezoid(each, z)).log().item()
    assert system.score(*lines, samples=8000)[0] == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("weak", ["none", "bow"])
def test_with_four_bits_the_expected_score_function_gradient_is_the_enumerated_one(tiny, weak):
    system, batch = tiny(prior="bernoulli", dimensions=4, min_rate=0, weak=weak), Batch(X[:1])
    codes, q = torch.tensor([*itertools.product([0.0, 1.0], repeat=4)]).double(), system.posterior
    value = likelihoods(system, batch, codes)[0][:, 0] + 4 * math.log(0.5)
    if weak == "bow":  # the multiplier starts at log 2
        value = value + math.log(2) * system.space.weak["bow"](codes[:, None], X[:1])[:, 0]
    log_q = q(batch).log_prob(codes)
    exact = flat_gradient(-(log_q.exp() * (value - log_q)).sum(), system.space.posterior)

    expected, trace = 0, poutine.trace(system.guide).get_trace(batch)
    for code, chance in zip(codes, log_q.exp().tolist(), strict=True):
        trace.nodes["z"]["value"], elbo = code[None], system.elbo()
        for term in elbo.terms:
            term.damping = 0
        loss = elbo.differentiable_loss(system.model, poutine.replay(system.guide, trace), batch)
        expected += chance * flat_gradient(loss, system.space.posterior)
    assert_close(expected, exact, atol=1e-6, rtol=1e-5)


@pytest.mark.parametrize("how", ["repeated", "broadcast", "sampled"])
def test_a_mixture_guides_gradient_under_a_minimum_rate_equals_quadratures(how):
    """On z ~ N(0, 1), y ~ N(z, 1)."""
    leaves = [torch.tensor(x, requires_grad=True) for x in ([0.5, -0.5], [-1.0, 1.5], [0.5, 0.8])]
    count, y = 200_000, torch.ones(200_000)

    def mixture():
        return pyromt.distributions.GaussianMixture(leaves[0], *(x[:, None] for x in leaves[1:]))

    def model(y):
        with pyro.plate("sentences", len(y)):
            z = pyro.sample("z", Normal(torch.zeros(1), 1).to_event(1))
            pyro.sample("y", Normal(z[..., 0], 1), obs=y)

    def guide(y):
        with pyro.plate("sentences", len(y)):
            pyro.sample("z", mixture())

    z = GRID.float()
    log_q = mixture().log_prob(z[:, None])
    kl = (1 - math.log(2)) * (log_q - Normal(0, 1).log_prob(z))
    exact = torch.trapezoid(log_q.exp() * (kl - Normal(z, 1).log_prob(y[0])), z)
    bound = MinimumRate("z", 5, damping=0)
    terms = [SumSupport("z", broadcast=how == "broadcast"), bound]
    if how == "sampled":
        terms = [bound, SampleComponent("z", "log_p.y", baseline="none")]
    loss = ELBO(*terms, max_plate_nesting=1).differentiable_loss(model, guide, y) / count
    assert_close(*(torch.autograd.grad(each, leaves) for each in (loss, exact)), atol=0.015, rtol=0)


def test_a_mixture_of_one_component_is_the_gaussian(tiny):
    mixture = tiny(prior="mog", components=1, guide="mixture", guide_components=1, min_rate=0)
    mixture.space.prior_network.loc.detach().zero_()
    mixture.space.prior_network.spread.detach().fill_(math.log(math.expm1(1 - 1e-4)))
    plain, weights = tiny(min_rate=0), mixture.state_dict()
    for name, own in plain.state_dict().items():
        if name in weights:  # the mixture's head has one more row, for its weight
            own.copy_(weights[name][-len(own) :])
    z, batch = torch.randn(5, 2, 32).double(), Batch(X)
    assert_close(mixture.prior().log_prob(z), plain.prior().log_prob(z))
    assert_close(mixture.posterior(batch).log_prob(z), plain.posterior(batch).log_prob(z))
    many = Batch(X.repeat(1500, 1))
    losses = (each.elbo().loss(each.model, each.guide, many) / 3000 for each in (mixture, plain))
    assert next(losses) == pytest.approx(next(losses), abs=0.25)


def test_a_vampprior_whose_one_input_is_the_sentence_has_no_kl(tiny):
    system, batch = tiny(prior="vamp", components=1), Batch(X[:1])
    assert rate(system.posterior(batch), system.prior()) > 0.01
    vamp = system.space.prior_network
    vamp.inputs.detach()[0, 0, :4] = system.network.embedding.words(X[0])
    vamp.real[0, 0] = torch.arange(vamp.real.shape[-1]) < 4
    elbo = system.elbo()
    elbo.loss(system.model, system.guide, batch)
    assert elbo.report["kl.z"] == pytest.approx(0, abs=1e-9)


def test_pseudo_inputs_have_poisson_lengths_of_the_training_mean(files, tmp_path):
    options = {"train": files["train"][0], "prior": "vamp", "width": 4, "components": 2000}
    system = pyromt.load(pyromt.fit("sentence_vae", tmp_path / "run", steps=1, **options))
    encoded = system.vocabulary.encode(Corpus.read(files["train"][0]).sides[0])
    lengths, mean = system.space.prior_network.real.sum(-1).float(), sum(map(len, encoded)) / 200
    assert [lengths.mean(), lengths.var()] == pytest.approx([mean, mean], rel=0.12)


@pytest.mark.parametrize("prior", ["gaussian", "mog", "vamp", "bernoulli", "hardkuma"])
@pytest.mark.parametrize("guide", ["gaussian", "mixture", "bernoulli", "hardkuma"])
@pytest.mark.parametrize("kind", [SentenceVAE, AEVNMT])
def test_a_pairing_trains_every_weight_or_is_refused_with_the_reason(tiny, kind, prior, guide):
    discrete = {"bernoulli", "hardkuma"}
    if prior != guide and {prior, guide} & discrete:
        with pytest.raises(pyromt.UserError, match=f"does not fit --prior {prior}, whose z holds"):
            tiny(kind, prior=prior, guide=guide)
        return
    system = tiny(kind, prior=prior, guide=guide, weak="both")
    system.elbo().differentiable_loss(system.model, system.guide, Batch(X, X)).backward()
    assert [name for name, p in system.named_parameters() if not p.grad.norm() > 0] == []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"components": 100}, "--components goes with --prior mog or vamp"),
        ({"estimator": "sampled"}, "--estimator goes with --guide mixture"),
        ({"prior": "bernoulli", "estimator": "exact"}, "takes --estimator sampled or topk"),
        ({"weak_gain": 3}, "--weak-gain goes with --weak"),
        ({"prior": "bernoulli", "dimensions": 4, "min_rate": 3}, "hold about 2.8 nats"),
    ],
)
def test_a_setting_that_could_do_nothing_is_refused(tiny, settings, message):
    with pytest.raises(pyromt.UserError, match=message):
        tiny(**settings)


def test_the_default_rate_leaves_few_factors_room(tiny):
    rates = [tiny(prior="bernoulli", dimensions=size).settings.min_rate for size in (4, 32)]
    assert rates == pytest.approx([math.log(2), 5])


def test_the_errors_of_different_lines_scores_are_independent(tiny, corpus):
    """The guide reads nothing here, so shared noise would give every line the same z."""
    system, lines = tiny(dimensions=1), corpus.sides[0][:100]
    system.space.posterior.head[-1].weight.detach().zero_()
    system.space.posterior.head[-1].bias.detach().copy_(torch.tensor([0.0, 3.0]))
    for weight in system.sentence.feed.parameters():
        weight.detach().zero_()
    errors = torch.tensor(system.score(lines, samples=1)) - torch.tensor(system.score(lines))
    assert errors.std() > 2 and errors.min() < -10 and errors.max() > 0.5


def test_vectorised_particles_count_a_part_without_z_once(tiny):
    system, reports = tiny(weak="bow"), []
    for options in ({}, {"num_particles": 4, "vectorize_particles": True}):
        (elbo := system.space.elbo(**options)).loss(system.model, system.guide, Batch(X))
        reports.append(elbo.report["without_z.bow"])
    assert reports[0] == pytest.approx(reports[1])


def test_the_guide_does_not_move_the_word_vectors_nor_the_predictor_the_guide(tiny):
    system, parts = tiny(AEVNMT, guide_reads="pair"), {}
    elbo = system.elbo()
    elbo.terms.append(
        Constraint("spy", lambda o: (parts.update(o.parts), X[0].double())[1], at_most=9)
    )
    elbo.differentiable_loss(system.model, system.guide, Batch(X, X))
    for part, owner in (("kl.z", "space.posterior"), ("predictor", "predictor")):
        system.zero_grad()
        parts[part].sum().backward(retain_graph=True)
        moved = [name for name, p in system.named_parameters() if p.grad is not None]
        assert moved and all(name.startswith(owner) for name in moved)


@pytest.mark.parametrize("kind", [WeakGenerator, NonAutoregressive])
def test_a_weak_generator_is_normalised_and_sees_no_earlier_word(kind):
    generator, z = kind(7, 3).double(), torch.randn(1, 3).double()
    pairs = torch.cartesian_prod(*[torch.arange(EOS, 7)] * 2)
    for log_probs in (generator(z.expand(16, -1), pairs), generator.without_latent(pairs)):
        joint = log_probs.exp().view(4, 4)
        assert_close(joint, joint.sum(1, keepdim=True) * joint.sum(0))
        assert joint.sum().item() == pytest.approx(1)
        assert torch.allclose(joint, joint.T) == (kind is WeakGenerator)


def test_the_ibm1_loss_sums_over_every_alignment():
    generator, z, target = LexicalGenerator(400, 3), torch.randn(2, 3), X.flip(0)
    tables, expected = generator.tables(z, X).exp(), []
    for table, x, y in zip(tables, X, target, strict=True):
        m, y = int((x != PAD).sum()), y[y != PAD]
        links = itertools.product(range(m), repeat=len(y))
        expected.append(sum((table[list(a), y].double() / m).prod() for a in links).log())
    assert_close(generator(z, X, target), torch.stack(expected).float())


def test_usage_counts_the_units_components_and_factors_in_use(tiny):
    loc = torch.tensor([[9.0, 0.09, 0], [-9.0, -0.09, 0]]).repeat(20, 1)
    centres = torch.tensor([[9.0, 0, 0], [-9.0, 0, 0], [0, 50.0, 0]])
    prior = pyromt.distributions.GaussianMixture(torch.zeros(3), centres, torch.ones(3, 3))
    found = usage([Normal(loc, 1).to_event(1)], prior)
    assert (found["active_units"], found["prior_components"]) == (1, pytest.approx(2))

    system = tiny(prior="hardkuma")
    q = system.posterior(Batch(X.repeat(200, 1)))
    at_0, at_1 = (mass.exp().mean().item() for mass in factors(q).log_masses())
    found = usage([q], system.prior())
    assert [found["factors_at_0"], found["factors_at_1"]] == pytest.approx([at_0, at_1], abs=0.02)
