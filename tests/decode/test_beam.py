import math
from itertools import product

import pytest
import torch
import torch.nn.functional as F

from pyromt.data.symbols import EOS, PAD
from pyromt.distributions import Words
from pyromt.nn.layers import Embedding
from pyromt.nn.output import Output


def outputs(decoded, row):
    """Each output that was found, with its log-probability, in order."""
    found = zip(decoded.ids[row].tolist(), decoded.log_probs[row].tolist(), strict=True)
    return {tuple(w for w in ids if w != PAD): score for ids, score in found if score > -math.inf}


def scored(model, row, sentences):
    return dict(zip(sentences, model.log_probs(row, sentences), strict=True))


def best(scores, penalty, count=None):
    ranked = sorted(scores, key=lambda ids: -scores[ids] / len(ids) ** penalty)
    return {ids: scores[ids] for ids in ranked[:count]}


def assert_same(found, expected):
    assert list(found) == list(expected)
    assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("penalty", [0.0, 0.6, 1.0])
@pytest.mark.parametrize(("shortest", "longest"), [(0, 3), (2, 4), (3, 3)])
def test_a_wide_beam_ranks_every_sentence_within_the_limits(penalty, shortest, longest, toy):
    model = toy(6)
    lengths = range(shortest, longest + 1)
    sentences = [(*words, EOS) for n in lengths for words in product((4, 5), repeat=n)]
    decoded = model.words().search(40, penalty, shortest, longest)
    for row in range(3):
        assert_same(outputs(decoded, row), best(scored(model, row, sentences), penalty))


def plain_beam(model, row, vocabulary, width, longest):
    """With no length penalty. It never stops early, and reads every word at every step."""
    beam, finished = [()], {}
    for length in range(longest + 1):
        allowed = [EOS] if length == longest else range(EOS, vocabulary)
        scores = best(scored(model, row, [(*ids, w) for ids in beam for w in allowed]), 0)
        finished |= {ids: scores[ids] for ids in list(scores)[:width] if ids[-1] == EOS}
        beam = [ids for ids in scores if ids[-1] != EOS][:width]
    return best(finished, 0, width)


# 200 words are several of the blocks that the search prunes; a likely EOS lets it stop early.
@pytest.mark.parametrize(("vocabulary", "ending"), [(9, 0.0), (9, 2.0), (200, 0.0), (200, 4.0)])
@pytest.mark.parametrize("width", [1, 3])
def test_a_narrow_beam_equals_a_plain_one(vocabulary, ending, width, toy):
    model = toy(vocabulary, ending)
    decoded = model.words().search(width, 0.0, 0, 5)
    for row in range(3):
        assert_same(outputs(decoded, row), plain_beam(model, row, vocabulary, width, 5))


class Scripted:
    """A decoder, and its own cache, whose chances of EOS, 4 and 5 depend only on the position."""

    limits = torch.tensor([19])

    def __init__(self, *chances):
        self.logits = iter(F.pad(torch.tensor(chances).log(), (EOS, 0)).double())

    def start(self, *_):
        return self

    def step(self, words, parents):
        return next(self.logits).expand(*words.shape, -1)

    def keep(self, groups):
        pass


def test_it_goes_on_exactly_as_long_as_an_open_hypothesis_could_overtake():
    # Two sentences have ended after two steps, and [4, 4] is just ahead of the worse one.
    decoder = Scripted([0.3, 0.6, 0.1], [0.45, 0.5, 0.05], [0.96, 0.03, 0.01])
    embedding = Embedding(6, 6).double()
    torch.nn.init.eye_(embedding.table)
    decoded = Words(decoder, Output(embedding)).search(2, 0.0, 0)
    expected = {(EOS,): math.log(0.3), (4, 4, EOS): math.log(0.6 * 0.5 * 0.96)}
    assert_same(outputs(decoded, 0), expected)


def test_each_source_has_its_own_default_limit(toy):
    model = toy(6, ending=-30.0)
    decoded = model.words().search(2)
    for row, source_length in enumerate([4, 2, 3]):
        found = outputs(decoded, row)
        assert [len(ids) - 1 for ids in found] == [3 * source_length + 16] * 2
        assert found == pytest.approx(scored(model, row, list(found)), abs=1e-3)
