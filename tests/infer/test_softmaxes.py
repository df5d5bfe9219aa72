import itertools

import pyro
import pytest
import torch
from pyro.infer import SVI
from torch.testing import assert_close

import pyromt
from pyromt.data.symbols import FIRST_OUTPUT, PAD
from pyromt.infer.softmaxes import DISTANCES, mean_discrepancy
from pyromt.systems.prediction import translations

CONCENTRATION = torch.tensor([0.5, 1.0, 3.0, 8.0], dtype=torch.float64)


@pytest.mark.parametrize("name", DISTANCES)
def test_draws_from_the_dirichlet_itself_are_at_no_distance(name):
    def distance(concentration):
        draws = torch.distributions.Dirichlet(concentration).sample((20, 5000)).log()
        return sum(DISTANCES[name](each, CONCENTRATION) for each in draws) / 20

    assert abs(distance(CONCENTRATION)) < 0.01 * distance(CONCENTRATION.flip(0))


def test_the_discrepancy_is_the_sum_over_pairs():
    own = torch.randn(3, 4).double().softmax(-1)
    torch.manual_seed(1)
    found = mean_discrepancy(own.log(), CONCENTRATION)
    torch.manual_seed(1)
    own, drawn = own[torch.randperm(3)], torch.distributions.Dirichlet(CONCENTRATION).sample((3,))

    def k(a, b):
        return torch.exp(-(a - b).square().sum())

    terms = [
        k(own[i], own[j]) + k(drawn[i], drawn[j]) - 2 * k(own[i], drawn[j])
        for i, j in itertools.permutations(range(3), 2)
    ]
    assert_close(found, sum(terms) / 6)


@pytest.mark.parametrize("name", ["transformer", "vnmt"])
def test_the_softmaxes_are_those_that_score_the_words(name, corpus, small):
    system = pyromt.find(name)(corpus.vocabulary, **small).eval()
    system.precision = "float32"
    source, target = next(iter(corpus.batches(256))).pair
    scores = translations(system.model, source, lambda prior: prior.sample()).word_scores(target)
    words = target[target != PAD] - FIRST_OUTPUT
    assert_close(
        scores.log_softmaxes().gather(1, words[:, None])[:, 0], scores.log_probs[target != PAD]
    )


def distances(corpus, name, steps, **settings):
    system = pyromt.find(name)(corpus.vocabulary, dropout=0.0, softmax_free_steps=20, **settings)
    system.precision = "float32"
    system.study(corpus)
    elbo, batch = system.elbo(), next(iter(corpus.batches(200)))
    svi, found = SVI(system.model, system.guide, pyro.optim.Adam({"lr": 0.01}), elbo), []
    elbo.terms[1].rate = 0.5
    for _ in range(steps):
        svi.step(batch)
        found.append(elbo.report["distance.y"] / len(batch))
    return found, elbo


@pytest.mark.parametrize("distance", DISTANCES)
def test_a_tight_bound_lowers_the_distance(distance, corpus, small):
    # Maximum likelihood matches the mean by itself, so smoothing pulls it away.
    settings = small | {"softmax_constraint": distance, "label_smoothing": 0.5 * (distance == "mm")}
    loose, tight = (
        distances(corpus, "transformer", 60, softmax_slack=slack, **settings)[0]
        for slack in (1e6, 0.01)
    )
    assert sum(tight[-5:]) < 0.8 * sum(loose[-5:])


@pytest.mark.parametrize(
    "name", [name for name in pyromt.catalogue() if hasattr(pyromt.find(name), "translate")]
)
def test_every_translator_takes_a_constraint_in_place_of_smoothing(name, corpus, documents):
    corpus = documents if pyromt.find(name).reads_documents else corpus
    _, elbo = distances(corpus, name, 21, softmax_constraint="mm", width=8, layers=1)
    assert "constraint.y" in elbo.report and "smoothing.y" not in elbo.report


def test_a_slack_needs_a_constraint(corpus):
    with pytest.raises(pyromt.UserError, match="goes with --softmax-constraint"):
        pyromt.find("rnn")(corpus.vocabulary, softmax_slack=0.5)


def test_the_mean_softmax_is_that_of_the_real_positions(corpus, small):
    system = pyromt.find("transformer")(corpus.vocabulary, **small)
    assert system.mean_softmax(*(side[:70] for side in corpus.sides)).sum() == pytest.approx(1)


def test_a_constraint_that_never_began_is_reported(files, small, tmp_path, messages):
    pyromt.fit("transformer", tmp_path / "run", steps=2, softmax_constraint="mm", **files | small)
    assert "before the softmax constraint began" in messages.text
