import math
from dataclasses import replace
from itertools import product

import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

from pyromt.data.symbols import EOS, PAD
from pyromt.distributions import Words
from pyromt.models.micvae import MICVAE
from pyromt.nn.output import Output, bag_of_words


def with_z(words, z, mixture):
    bag = bag_of_words(words.output.embedding, z)
    return Words(words.decoder, replace(words.output, shift=z).mixed_with(bag, mixture))


@pytest.mark.parametrize("mixture", [0.0, 0.3])
def test_a_wide_beam_ranks_every_sentence_by_its_mean_probability(mixture, toy):
    model, z = toy(6), 2 * torch.randn(4, 3, 8).double()
    sentences = [(*words, EOS) for n in range(4) for words in product((4, 5), repeat=n)]
    ids = pad_sequence([torch.tensor(s) for s in sentences], True, PAD)
    found = with_z(model.words(), z, mixture).search(len(ids), 0.0, 0, 3)
    for row in range(3):
        copies = [row] * len(ids)
        each = [with_z(model.words(copies), draw[copies], mixture).log_prob(ids) for draw in z]
        expected, order = (torch.stack(each).logsumexp(0) - math.log(4)).sort(descending=True)
        assert torch.equal(found.ids[row], ids[order])
        assert found.log_probs[row].tolist() == pytest.approx(expected.tolist(), abs=1e-4)


def test_sentences_that_end_early_leave_the_others_their_own_draws(toy):
    model = toy(9)
    z = model.z + torch.randn(4, 3, 8).double()
    # The limits follow the sources' lengths, so the three end at different steps.
    together = with_z(model.words(), z, 0.2).search(2, min_pieces=20)
    for row in range(3):
        alone = with_z(model.words([row]), z[:, [row]], 0.2).search(2, min_pieces=20)
        torch.testing.assert_close(together.log_probs[row], alone.log_probs[0])


def test_a_translation_depends_on_neither_its_neighbours_nor_the_random_state(corpus, small):
    system, lines = MICVAE(corpus.vocabulary, **small), corpus.sides[0][:3]
    system.precision = "float32"
    together = [found[0].log_prob for found in system.candidates(lines, max_pieces=4)]
    alone = [next(system.candidates([line], max_pieces=4))[0].log_prob for line in lines]
    assert alone == pytest.approx(together, abs=1e-4)


def test_z_may_reach_the_words_through_the_bag_alone(toy):
    words = toy(9).words()
    embedding = words.output.embedding
    bag = bag_of_words(embedding, torch.randn(4, 3, 8).double())
    found = Words(words.decoder, Output(embedding).mixed_with(bag, 0.5)).search(2, max_pieces=3)
    each = [Words(words.decoder, Output(embedding, bag=draw, bag_weight=0.5)) for draw in bag]
    expected = torch.stack([draw.log_prob(found.ids[:, 0]) for draw in each]).exp().mean(0).log()
    assert found.log_probs[:, 0].tolist() == pytest.approx(expected.tolist(), abs=1e-4)
