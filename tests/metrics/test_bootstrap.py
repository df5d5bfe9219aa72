import random

import numpy as np
import pytest
import sacrebleu

from pyromt.metrics.bootstrap import bleu_difference


def damaged(lines, share, seed):
    chance = random.Random(seed)
    return [" ".join(w for w in line.split() if chance.random() > share) for line in lines]


def test_the_interval_matches_resampling_the_sentences_themselves(corpus):
    references = corpus.sides[1][:40]
    triples = list(
        zip(damaged(references, 0.1, 0), damaged(references, 0.3, 1), references, strict=True)
    )

    def difference(rows):
        one, other, truth = map(list, zip(*rows, strict=True))
        return np.subtract(*(sacrebleu.corpus_bleu(x, [truth]).score for x in (one, other)))

    chance = random.Random(0)
    resampled = [difference(chance.choices(triples, k=40)) for _ in range(300)]
    found = bleu_difference(*zip(*triples, strict=True))
    assert found.value == pytest.approx(difference(triples))
    assert [found.low, found.high] == pytest.approx(np.percentile(resampled, [2.5, 97.5]), abs=2.5)
    assert "tie" not in str(found)


def test_a_system_ties_with_itself(corpus):
    lines = damaged(corpus.sides[1][:20], 0.2, 0)
    assert str(bleu_difference(lines, lines, corpus.sides[1][:20])) == "+0.0 (+0.0 to +0.0), tie"
