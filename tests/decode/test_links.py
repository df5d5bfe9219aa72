import numpy as np
import pytest

from pyromt.decode.links import Posteriors, grow


def grid(*links, shape=(5, 5)):
    cells = np.zeros((1, *shape), bool)
    for link in links:
        cells[0, *link] = True
    return cells


def test_a_direction_links_a_word_only_if_null_is_less_likely():
    forward = np.array([[[0.4, 0.3, 0.0], [0.3, 0.3, 0.0]]], np.float32)
    posteriors = Posteriors(forward, forward, forward)
    assert np.argwhere(posteriors.choose("forward", 0)[0]).tolist() == [[0, 0]]
    assert np.argwhere(posteriors.choose("reverse", 0)[0]).tolist() == [[0, 0]]


def test_grow_diag_final_and_by_hand():
    # (1, 1) touches and is new, then (1, 2) has a free end. (4, 0) is far, with one end taken.
    forward, reverse = grid((0, 0), (1, 1), (1, 2), (3, 4)), grid((0, 0), (4, 0))
    assert (grow(forward, reverse) == grid((0, 0), (1, 1), (1, 2), (3, 4))).all()
    # (0, 1) touches, but both its ends are taken.
    both = [(0, 0), (1, 1)]
    assert (grow(grid(*both), grid(*both, (0, 1))) == grid(*both)).all()


@pytest.mark.parametrize("seed", range(5))
def test_growing_lies_between_intersection_and_union_and_leaves_nothing_to_add(seed):
    forward, reverse = np.random.default_rng(seed).random((2, 20, 7, 9)) < 0.15
    chosen = grow(forward, reverse)
    assert (chosen >= forward & reverse).all() and (chosen <= forward | reverse).all()
    both_free = ~chosen.any(2, keepdims=True) & ~chosen.any(1, keepdims=True)
    assert not (both_free & (forward | reverse)).any()
