import math

import pyro
import pytest
import torch
from pyro import poutine
from pyro.infer import Predictive

import pyromt
from pyromt import Batch, Tree, Treebank
from pyromt.data.actions import REDUCE, leaves
from pyromt.data.encoded import Encoded
from pyromt.models.rnng import RNNG

TREES = [
    "(A (B (X a)) (X b))",
    *(f"({one} ({other} (X a) (X b)))" for one in "AB" for other in "AB"),
]
VOCABULARY = Treebank(TREES).vocabulary
WORDS = VOCABULARY.encode_words([["a", "b"]]).padded(torch.arange(1).numpy())
SMALL = {"width": 8, "layers": 1, "grammar_width": 8, "dropout": 0.0, "grammar_dropout": 0.0}


def derivations(words, depth):
    """Every tree over the words with at most so many brackets open, as actions."""
    return [[open_, *rest, REDUCE] for open_ in (-1, -2) for rest in forests(words, depth - 1)]


def forests(words, depth):
    found = []
    for size in range(1, len(words) + 1):
        firsts = [words[:1]] * (size == 1) + (derivations(words[:size], depth) if depth else [])
        rests = forests(words[size:], depth) if words[size:] else [[]]
        found += [first + rest for first in firsts for rest in rests]
    return found


def padded(rows):
    return Encoded.of(rows).padded(torch.arange(len(rows)).numpy())


ALL = padded(derivations(WORDS[0, :, 0].tolist(), 2))


def build(**settings):
    system = RNNG(VOCABULARY, **SMALL | settings).double().eval()
    system.grammar.most_words = system.grammar.most_open = 2
    if settings.get("guide") == "rnng":
        system.parser.most_open = 2
    for parameter in system.parameters():  # so that history matters
        parameter.detach().mul_(2)
    return system


def assert_frequencies(distribution, support, draws=4000):
    drawn = distribution.sample((draws,)).view(draws, 1, -1)[..., : support.shape[1]]
    expected, shares = (
        distribution.log_prob(support).exp(),
        (drawn == support).all(2).sum(0) / draws,
    )
    assert ((shares - expected).abs() < 4.5 * (expected / draws).sqrt() + 2 / draws).all()


@pytest.fixture(params=["basic", "attention"])
def composition(request):
    return request.param


def test_the_generator_is_a_distribution_and_samples_from_it(composition):
    prior, ids = build(composition=composition, stack_layers=2).prior(), range(3, len(VOCABULARY))
    sentences = [[a] for a in ids] + [[a, b] for a in ids for b in ids]
    support = padded([tree for words in sentences for tree in derivations(words, 2)])
    assert prior.log_prob(support).logsumexp(0).item() == pytest.approx(0, abs=1e-9)
    assert_frequencies(prior, support)


@pytest.mark.parametrize("proposing", [False, True])
def test_the_parser_is_a_distribution_and_samples_from_it(composition, proposing):
    parser = build(guide="rnng", composition=composition).parser(WORDS, proposing=proposing)
    assert parser.log_prob(ALL).logsumexp(0).item() == pytest.approx(0, abs=1e-9)
    assert_frequencies(parser, ALL)


def test_the_crf_samples_derivations_by_their_probability():
    parser = build().parser(WORDS)
    support = padded(derivations(WORDS[0, :, 0].tolist(), 4))
    assert parser.log_prob(support).logsumexp(0).item() == pytest.approx(0, abs=1e-9)
    assert_frequencies(parser, support[parser.log_prob(support).isfinite()])
    assert parser.log_prob(parser.mode) == parser.log_prob(support).max()


@pytest.mark.parametrize("guide", ["crf", "rnng"])
def test_what_is_no_tree_of_the_sentence_is_impossible(guide):
    system, (a, b) = build(guide=guide), WORDS[0, :, 0].tolist()
    broken = padded(
        [[-1, a, b], [a, b], [-1, -1, 1, a, b, 1], [-1, a, 1, -1, b, 1], [-1, a, b, 1, 1]]
    )
    assert system.prior().log_prob(broken).isneginf().all()
    others = padded([[-1, b, a, 1], [-1, a, 1]])
    assert all(system.parser(WORDS).log_prob(each).isneginf().all() for each in (broken, others))


@pytest.mark.parametrize("guide", ["crf", "rnng"])
def test_importance_sampling_finds_the_enumerated_probability(guide):
    system = build(guide=guide)
    [found], log_p = system.weigh(["a b"], samples=20_000), system.prior().log_prob(ALL)
    assert found.log_prob == pytest.approx(log_p.logsumexp(0).item(), abs=0.1)
    assert found.tree == VOCABULARY.tree(ALL[log_p.argmax()].tolist())
    assert 1 < found.effective_samples < 20_000


def test_gradients_through_the_stack_equal_finite_differences(composition):
    system = build(guide="rnng", composition=composition, stack_layers=2)
    total = lambda: (system.prior().log_prob(ALL) * system.parser(WORDS).log_prob(ALL)).sum()  # noqa: E731
    value, parameters = total(), [*system.parameters()]
    grads = [torch.autograd.grad(value, parameters, retain_graph=True) for _ in range(2)]
    torch.testing.assert_close(*grads)
    for parameter, grad in zip(parameters, grads[0], strict=True):
        step, ends = 1e-7 * torch.randn_like(parameter), []
        with torch.no_grad():
            for move in (1, -2):
                parameter += move * step
                ends.append(total())
            parameter += step
        assert (ends[0] - ends[1]).item() / 2 == pytest.approx(
            (grad * step).sum().item(), rel=1e-3, abs=1e-11
        )


def test_batched_scores_are_those_of_one_tree_at_a_time(composition):
    treebank = Treebank.demo("valid")
    system = RNNG(treebank.vocabulary, **SMALL, guide="rnng", composition=composition)
    trees = treebank.trees[:12]
    assert system.score(trees) == pytest.approx([system.score([t])[0] for t in trees], rel=1e-5)


@pytest.mark.parametrize("guide", ["crf", "rnng"])
@pytest.mark.parametrize(("baseline", "draws"), [("self-critic", 1), ("others", 4)])
def test_the_elbo_and_its_gradient_are_unbiased(guide, baseline, draws):
    system, copies = build(guide=guide, estimator=baseline, draws=draws), 4000 // draws
    system.grammar.most_open = 4
    support = padded(derivations(WORDS[0, :, 0].tolist(), 4))
    support = support[system.parser(WORDS).log_prob(support).isfinite()]
    log_q = system.parser(WORDS).log_prob(support)
    exact = log_q.exp() @ (log_q - system.prior().log_prob(support))
    batch = Batch(WORDS.expand(copies, -1, -1))
    estimate = system.elbo().differentiable_loss(system.model, system.guide, batch) / copies
    assert estimate.item() == pytest.approx(exact.item(), rel=0.02)
    for part in (system.grammar, system.parser):
        ours, theirs = (
            torch.nn.utils.parameters_to_vector(
                [
                    g.contiguous()
                    for g in torch.autograd.grad(loss, [*part.parameters()], retain_graph=True)
                ]
            )
            for loss in (estimate, exact)
        )
        assert (ours - theirs).norm() < 0.2 * theirs.norm()


def test_pyros_handlers_draw_trees_and_their_words():
    system, batch = build(), Batch(WORDS)
    drawn = Predictive(poutine.uncondition(system.model), num_samples=5)(batch)
    assert torch.equal(leaves(drawn["t"], 2), drawn["x"][..., :2])
    given = Predictive(system.model, guide=system.guide, num_samples=5, return_sites=["t"])(batch)
    assert (leaves(given["t"], 2) == WORDS[..., 0]).all()


def test_plain_text_teaches_the_grammar_words_that_no_tree_had_there():
    trees = ["(S (N (X a)) (V (X b)))"] * 4 + ["(S (N (X c)) (V (X d)))"] * 4
    scores = []
    for text in (None, ["a d"] * 8):
        pyro.set_rng_seed(0)
        treebank = Treebank(trees, text)
        system = RNNG(treebank.vocabulary, **SMALL)
        svi = pyro.infer.SVI(
            system.model, system.guide, pyro.optim.Adam({"lr": 0.03}), system.elbo()
        )
        for _ in range(40):
            svi.step(next(treebank.batches()))
        scores += system.score(["a d"])
    assert scores[0] < -3 and scores[1] == pytest.approx(math.log(0.5), abs=0.3)
    assert system.parse(["a d", ""]) == [Tree.of("(S (N (XX a)) (V (XX d)))"), None]


def test_text_brings_a_warning_only_while_the_guide_cannot_parse(messages):
    trees = [f"(S ({one} (X a)) ({other} (X b)))" for one, other in ("AB", "CD", "EF", "GH")]
    treebank = Treebank(trees[:1] * 4, ["a b"]).encode(Treebank(trees).vocabulary)
    system = RNNG(treebank.vocabulary, **SMALL)
    labels = system.parser.scores.labels.bias.detach()
    labels[1 + system.vocabulary.chains.index([system.vocabulary.labels.index("H")])] = 2
    system.study(treebank)
    assert "wrong trees" in messages.text
    svi = pyro.infer.SVI(system.model, system.guide, pyro.optim.Adam({"lr": 0.1}), system.elbo())
    for _ in range(15):
        svi.step(next(treebank.batches()))
    messages.clear()
    system.study(treebank)
    assert not messages.text


@pytest.mark.slow
@pytest.mark.parametrize("name", ["crf_parser", "rnng_parser", "rnng"])
def test_it_recovers_the_synthetic_trees(name, tmp_path):
    system = pyromt.load(pyromt.fit(name, tmp_path / "run"))
    metrics = system.evaluate(Treebank.demo("test").trees[:50])
    assert min(metrics["f1"], metrics.get("reranked_f1", 100)) > 90
