import pytest

from pyromt import Tree, UserError
from pyromt.metrics.brackets import bracket_counts, bracket_scores

GOLD = "(S (NP (NP (NN a)) (, ,)) (VP (VB b) (PRT (RP c))) (X (. .)))"


@pytest.mark.parametrize(
    ("parse", "counts"),
    [
        (GOLD, [5, 5, 5]),  # NP twice over one word, and no X
        ("(S (NP (. a)) (VP (X ,) (X b) (ADVP (X c)) (X .)))", [4, 4, 5]),
        ("(TOP (NP (NP (NP (X a)))) (X ,) (NP (X b) (X c)) (X .))", [2, 4, 5]),
    ],
)
def test_evalbs_conventions(parse, counts):
    assert bracket_counts([Tree.of(parse)], [Tree.of(GOLD)]).tolist() == [counts]


def test_counts_are_summed_over_sentences():
    gold = [Tree.of(GOLD), Tree.of("(S (VP (VB go)))")]
    scores = bracket_scores([gold[0], Tree.of("(NP (X go))")], gold)
    expected = {"f1": 1000 / 13, "precision": 500 / 6, "recall": 500 / 7, "exact_match": 50}
    assert scores == pytest.approx(expected)
    with pytest.raises(UserError, match="Parse 1"):
        bracket_scores(gold[::-1], gold)
