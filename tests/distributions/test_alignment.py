"""The kernels against the HMM written out in plain torch, and against every alignment."""

from collections import Counter
from itertools import product
from random import Random

import pytest
import torch
from torch.testing import assert_close

from pyromt import Corpus
from pyromt.data.lexicon import Lexicon
from pyromt.data.symbols import BOS, EOS
from pyromt.distributions.alignment import AlignmentHMM
from pyromt.distributions.chain import BUCKETS, LEFT, REACH, RIGHT
from pyromt.distributions.direction import Direction
from pyromt.distributions.dirichlets import Dirichlets, normalised
from pyromt.distributions.translations import TranslationTable
from pyromt.infer.agreement import expected_counts

NULL = 0.2
WORDS = (["walk", "walked", "walking", "we", "war", "a"], ["gehen", "geht", "gehend", "wir", "a"])


def corpus_of(lengths, seed=0):
    random = Random(seed)
    sides = [[" ".join(random.choices(WORDS[s], k=pair[s])) for pair in lengths] for s in (0, 1)]
    return Corpus(*sides).encode(Lexicon)


class Reference:
    """Random probabilities for one direction, and the story told with dense tables."""

    def __init__(self, lexicon, reverse=False):
        self.lexicon, self.table = lexicon, TranslationTable(lexicon, reverse)
        rows = [torch.from_numpy(self.table.rows), torch.arange(len(lexicon) * BUCKETS) // BUCKETS]
        self.rows = rows
        self.logits = [torch.randn(len(row), dtype=torch.float64).requires_grad_() for row in rows]

    @property
    def probabilities(self):
        return [normalised(x.exp(), row) for x, row in zip(self.logits, self.rows, strict=True)]

    def hmm(self, given, like):
        return AlignmentHMM(Direction(self.table, *self.probabilities, NULL), given, like)

    def translations(self, values=None):
        """[given word or, last, NULL; word]."""
        values = self.probabilities[0] if values is None else values
        partners, bounds, _ = self.table.entries
        count, classes = self.lexicon.classes, torch.from_numpy(self.lexicon.word_classes).long()
        made = torch.arange(count).repeat_interleave(torch.from_numpy(bounds).diff())
        listed = values.new_zeros(count, count)
        listed[torch.from_numpy(partners).long(), made] = values[: len(made)]
        any_, null = values[len(made) :].view(2, count)
        frequencies, total = torch.from_numpy(self.table.frequencies), 0
        for view in classes.T:
            within_class = frequencies / ((view[:, None] == view).double() @ frequencies)
            words = listed[view][:, view] * within_class + any_[view, None] * frequencies
            total = total + torch.cat([words, (null[view] * within_class)[None]])
        return total / classes.shape[1]

    def moves(self, given):
        """[state, position from 1]."""
        jumps, rows = self.probabilities[1].view(-1, BUCKETS), []
        for state, word in enumerate([BOS, *given]):
            steps = [position - state for position in range(1, len(given) + 1)]
            buckets = [LEFT if d < -REACH else RIGHT if d > REACH else d + REACH for d in steps]
            row = torch.stack([jumps[word, k] / buckets.count(k) for k in buckets])
            rows.append((1 - NULL) * row / row.sum())
        return torch.stack(rows)

    def joint(self, given, made):
        """p(alignment, made) for every alignment, in which 0 is NULL."""
        t, moves, found = self.translations(), self.moves(given), {}
        for links in product(range(len(given) + 1), repeat=len(made)):
            chance, state = 1, 0
            for link, word in zip(links, made, strict=True):
                step = (
                    moves[state, link - 1] * t[given[link - 1], word]
                    if link
                    else NULL * t[-1, word]
                )
                chance, state = chance * step, link or state
            found[links] = chance
        return found

    def log_prob(self, given, made):
        t, moves = self.translations(), self.moves(given)
        alpha = torch.eye(len(given) + 1).double()[0]
        for word in made:
            linked = torch.nn.functional.pad(alpha @ moves * t[given, word], (1, 0))
            alpha = linked + NULL * t[-1, word] * alpha
        return alpha.sum().log()

    def posteriors(self, given, made):
        joint, grid = self.joint(given, made), torch.zeros(len(made), len(given) + 1).double()
        for links, chance in joint.items():
            grid[range(len(made)), links] += chance.detach()
        return grid / grid[0].sum()


def words(ids):
    return [[id_ for id_ in row if id_ > EOS] for row in ids.tolist()]


@pytest.mark.parametrize("reverse", [False, True])
def test_each_words_translations_add_up_to_1(reverse, monkeypatch):
    monkeypatch.setattr("pyromt.data.lexicon._PAIRS_TO_SPARE", 0)
    monkeypatch.setattr("pyromt.data.lexicon._PARTNERS", 1)  # so some are not listed
    totals = Reference(corpus_of([(4, 4)] * 5).vocabulary, reverse).translations().sum(1)
    assert_close(totals, torch.ones_like(totals))


def test_the_likelihood_is_the_sum_over_all_alignments():
    corpus = corpus_of([(1, 1), (1, 3), (3, 4), (9, 2), (16, 2)])
    (source, target), reference = next(corpus.batches()).pair, Reference(corpus.vocabulary)
    pairs = zip(words(source), words(target), strict=True)
    expected = torch.stack([sum(reference.joint(*pair).values()).log() for pair in pairs])
    assert_close(reference.hmm(source, target).log_prob(target), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_value_and_gradient_match_the_dense_chain(seed, monkeypatch):
    monkeypatch.setattr("pyromt.data.lexicon._PAIRS_TO_SPARE", 0)
    monkeypatch.setattr("pyromt.data.lexicon._PARTNERS", 0.5 * (1 + seed))
    random = Random(seed)
    corpus = corpus_of([(random.randint(1, 25), random.randint(1, 25)) for _ in range(4)], seed)
    source, target = next(corpus.batches()).pair[:: -1 if seed % 2 else 1]
    reference, weights = Reference(corpus.vocabulary, seed % 2 == 1), torch.tensor([1, 1, -2, 0.5])
    pairs = zip(words(source), words(target), strict=True)
    expected = torch.stack([reference.log_prob(*pair) for pair in pairs])
    found = reference.hmm(source, target).log_prob(target)
    assert_close(found, expected, rtol=1e-5, atol=1e-5)
    grads = [torch.autograd.grad((x * weights).sum(), reference.logits) for x in (found, expected)]
    assert_close(*grads, rtol=1e-4, atol=1e-4)


def test_samples_follow_the_likelihood():
    corpus = corpus_of([(3, 2), (6, 5)])
    source, target = (side[1:] for side in next(corpus.batches()).pair)
    reference = Reference(corpus.vocabulary)
    drawn = Counter(map(tuple, words(reference.hmm(source, target).sample([3000])[:, 0])))
    for made, count in drawn.most_common(4):
        chance = reference.log_prob(words(source)[0], made).exp().item()
        assert count / 3000 == pytest.approx(chance, abs=4 * (chance / 3000) ** 0.5)


def test_agreement_counts_the_product_of_the_two_posteriors():
    corpus = corpus_of([(3, 4)])
    sides, lexicon = next(corpus.batches()).pair, corpus.vocabulary
    (x,), (y,) = map(words, sides)
    references = [Reference(lexicon, reverse) for reverse in (False, True)]
    both = [Direction(each.table, *each.probabilities, NULL) for each in references]
    agreed = references[0].posteriors(x, y)[:, 1:].T * references[1].posteriors(y, x)[:, 1:]
    found, _ = expected_counts(both, *sides, agree=True, ordered=True)
    for reference, counts, links, given, made in zip(
        references, found, (agreed, agreed.T), (x, y), (y, x), strict=True
    ):
        links = torch.cat([links, 1 - links.sum(0, keepdim=True)])
        # The expected count of an entry is the gradient of this by its logarithm.
        values = reference.probabilities[0].detach().requires_grad_()
        (links * reference.translations(values)[[*given, -1]][:, made].log()).sum().backward()
        expected = (values * values.grad).float()
        assert_close(torch.from_numpy(counts.translations), expected, rtol=1e-4, atol=1e-5)


def test_without_order_it_is_ibm1():
    corpus = corpus_of([(3, 4)])
    sides = next(corpus.batches()).pair
    (x,), (y,) = map(words, sides)
    references = [Reference(corpus.vocabulary, reverse) for reverse in (False, True)]
    both = [Direction(each.table, *each.probabilities, NULL) for each in references]
    t = references[0].translations()
    expected = (NULL * t[-1, y] + (1 - NULL) * t[x][:, y].mean(0)).log().sum().item()
    (counts, _), (log_prob, _) = expected_counts(both, *sides, agree=False, ordered=False)
    assert log_prob == pytest.approx(expected, rel=1e-5)
    assert counts.translations.sum() == pytest.approx(len(y), rel=1e-5) and not counts.jumps.any()


def test_dirichlets_are_torchs_end_to_end():
    pseudo_counts, rows = torch.rand(7) * 3, torch.tensor([0, 2, 0, 2, 2, 3, 3])
    ragged = Dirichlets(pseudo_counts, rows)
    draws = ragged.sample([4000])
    each = {n: torch.distributions.Dirichlet(1 + pseudo_counts[rows == n]) for n in (0, 2, 3)}
    assert_close(
        ragged.log_prob(draws), sum(d.log_prob(draws[:, rows == n]) for n, d in each.items())
    )
    assert_close(draws[:, rows == 2].mean(0), each[2].mean, rtol=0, atol=0.02)
