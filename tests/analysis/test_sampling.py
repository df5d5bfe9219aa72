from itertools import combinations

import numpy as np
import pytest

import pyromt
from pyromt.analysis.sampling import oracle, spread
from pyromt.data.symbols import EOS


def test_the_oracle_is_the_mean_over_every_subset():
    scores = np.random.default_rng(0).integers(5, size=(3, 6))
    best = [[max(part) for row in scores for part in combinations(row, n)] for n in range(1, 7)]
    assert oracle(scores) == pytest.approx([*map(np.mean, best)])


@pytest.fixture(scope="module")
def system(files, small, tmp_path_factory):
    """It has learned to say "Ja." three times in four, and otherwise "Nein."."""
    folder = tmp_path_factory.mktemp("coin")
    (folder / "x").write_text("Well?\n" * 400)
    (folder / "y").write_text("Ja.\nJa.\nJa.\nNein.\n" * 100)
    both, plain = [folder / "x", folder / "y"], {"label_smoothing": 0, "dropout": 0}
    schedule = {"steps": 80, "warmup": 5, "learning_rate": 0.02, "word_dropout": 0}
    run = pyromt.fit(
        "transformer", folder / "run", train=both, valid=both, **plain, **schedule, **small
    )
    return pyromt.load(run)


def test_each_text_adds_its_probability_once(system):
    [probability], _, [beam_share] = spread(system, ["Well?"], 400)
    assert np.sort(np.diff(probability, prepend=0))[-2:] == pytest.approx([0.25, 0.75], abs=0.06)
    assert 0.95 < probability[-1] <= 1
    assert beam_share == pytest.approx(0.75, abs=0.08)


def test_a_calibrated_models_mean_softmax_is_the_frequency_of_each_piece(system):
    targets = ["Ja.", "Ja.", "Ja.", "Nein."]
    ids = system.vocabulary.encode_all(targets).ids
    frequencies = np.bincount(ids, minlength=len(system.vocabulary)) / len(ids)
    assert frequencies[EOS] > 0
    assert system.mean_softmax(["Well?"] * 4, targets) == pytest.approx(frequencies, abs=0.02)
