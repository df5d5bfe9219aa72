from itertools import pairwise

import numpy as np
import pyro
import pytest
import torch
from pyro.infer import SVI, Trace_ELBO
from torch.testing import assert_close

import pyromt
from pyromt import Corpus
from pyromt.data.demo import sentences
from pyromt.models.hmm import HMM

PAIRS = sentences("test")
SIDES = [pair.english for pair in PAIRS], [pair.german for pair in PAIRS]
GOLD = [pair.links for pair in PAIRS]


@pytest.fixture(scope="module")
def words():
    return HMM.prepare(Corpus(*SIDES))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    run = tmp_path_factory.mktemp("hmm")
    return run, pyromt.align(*SIDES, out=run)


def natural_svi(system):
    loss, optimiser = system.own_update()
    return SVI(system.model, system.guide, optimiser, loss)


def test_recovers_the_demo_links(saved):
    assert pyromt.aer(saved[1], GOLD)["aer"] < 8


def test_a_saved_aligner_repeats_its_links_in_any_order_or_company(saved):
    run, links = saved
    assert pyromt.align(*SIDES, run=run) == links
    assert pyromt.align(*(side[9::-1] for side in SIDES), run=run) == links[9::-1]


def test_new_words_are_linked_by_spelling_prefix_or_position(saved):
    sources = ["Kowalski Zhivago Amundsen", "I see the DOGGIES .", "I see the xqzv ."]
    targets = ["Амундсен Живаго Kowalskí", "Ich sehe den Hund .", "Ich sehe den mmbp ."]
    names, *others = pyromt.align(sources, targets, run=saved[0])
    assert names == [(0, 2), (1, 1), (2, 0)]
    assert all((3, 3) in links for links in others)


def test_a_word_known_from_the_other_side_only_is_linked_by_spelling(saved):
    [links] = pyromt.align(["the dog \n Kowalski"], ["Kowalski und der dog"], run=saved[0])
    assert {(1, 3), (3, 0)} <= {*links}


def test_mismatched_pairs_score_lower(saved):
    right = [each.score for each in pyromt.alignments(*SIDES, run=saved[0])]
    wrong = [each.score for each in pyromt.alignments(SIDES[0], SIDES[1][::-1], run=saved[0])]
    assert np.mean(np.array(right)[:, None] > wrong) > 0.97


def test_agreement_lowers_the_error(words):
    errors = []
    for agreement in (True, False):
        system = HMM(words.vocabulary, agreement=agreement)
        svi = natural_svi(system)
        for _ in range(5):
            for batch in words.batches(2**20, mixed=8):
                svi.step(batch)
        errors.append(pyromt.aer(system.align(*SIDES), GOLD)["aer"])
    assert errors[0] < errors[1] < 30


def test_without_agreement_a_whole_step_never_lowers_the_log_posterior(words):
    system = HMM(words.vocabulary, agreement=False, unordered=0)
    svi, batch, losses = natural_svi(system), next(words.batches(2**20)), []
    for _ in range(8):
        losses.append(Trace_ELBO().loss(system.model, system.guide, batch))
        svi.step(batch)
    assert all(later < earlier for earlier, later in pairwise(losses))


def test_the_update_is_the_elbos_gradient_in_the_natural_metric(words):
    """By log-counts, the gradient is g - p sum(g), where g is the natural gradient by counts."""
    system = HMM(words.vocabulary, agreement=False, unordered=0, step_size=1).double()
    for parameter in system.parameters():
        parameter.detach().add_(torch.rand_like(parameter))
    batch = next(words.batches(256))
    loss = system.elbo().differentiable_loss(system.model, system.guide, batch)
    ordinary = torch.autograd.grad(loss, [each.log_counts for each in system.shares.values()])
    system.own_update()[0].loss_and_grads(system.model, system.guide, batch)
    for shares, expected in zip(system.shares.values(), ordinary, strict=True):
        natural, rows = shares.log_counts.grad, shares.rows
        found = natural - shares() * rows.bincount(natural)[rows]
        assert_close(found, expected, rtol=1e-3, atol=1e-3)


def test_learns_under_pyros_own_elbo_and_optimiser(words):
    system = HMM(words.vocabulary)
    before = pyromt.aer(system.align(*SIDES), GOLD, gold_base=0, gold_order="same")["aer"]
    svi = SVI(system.model, system.guide, pyro.optim.Adam({"lr": 0.5}), Trace_ELBO())
    for _ in range(40):
        svi.step(next(words.batches(2**20)))
    assert pyromt.aer(system.align(*SIDES), GOLD)["aer"] < min(30, before - 10)


def test_three_pairs_are_enough():
    links = pyromt.align(["das Haus", "das Buch", "ein Buch"], ["the house", "the book", "a book"])
    assert links == [[(0, 0), (1, 1)]] * 3


def test_a_long_pair_is_aligned():
    source = [f"w{n * 7919 % 1009}" for n in range(500)]
    [links] = pyromt.align([" ".join(source)], [" ".join(source[250:] + source[:250])])
    assert links == [(n, (n + 250) % 500) for n in range(500)]


def test_settings_of_gradient_training_are_refused(tmp_path):
    with pytest.raises(pyromt.UserError, match="no use for --learning-rate"):
        pyromt.fit("hmm", tmp_path / "run", learning_rate=0.1)


def test_a_vocabulary_of_pieces_is_refused_with_the_remedy(corpus):
    with pytest.raises(pyromt.UserError, match=r"HMM.prepare\(corpus\)"):
        HMM(corpus.vocabulary)
