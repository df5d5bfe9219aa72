import random
from collections import Counter

import arviz as az
import numpy as np
import pytest

from pyromt import Corpus, UserError
from pyromt.analysis.criticism import Critic
from pyromt.analysis.criticism.words import distinctive

TRAIN, REFERENCES = Corpus.demo("train", 1).sides[0][:3000], Corpus.demo("test", 1).sides[0]


@pytest.fixture(scope="module")
def critic():
    return Critic(TRAIN, vocabulary_size=600)


@pytest.fixture(scope="module")
def comparison(critic):
    generator, counts = random.Random(0), Counter(" ".join(TRAIN).split())
    faults = {
        "same": lambda words: words,
        "short": lambda words: words[: int(0.9 * len(words) + generator.random())],
        "plain": lambda words: [word if counts[word] > 50 else "the" for word in words],
        "shuffled": lambda words: generator.sample(words, len(words)),
        "blank": lambda words: [],
    }
    systems = {n: [" ".join(f(line.split())) for line in REFERENCES] for n, f in faults.items()}
    others = Corpus.demo("train", 1).sides[0][3000 : 3000 + len(REFERENCES)]
    systems |= {"others": others, "repetitive": others[:100] * 5}
    return critic.compare(REFERENCES, systems)


def findings(comparison, system):
    return {each.statistic: each.value for each in comparison.findings if each.system == system}


def test_each_fault_is_found_by_the_statistic_that_fits_it(comparison):
    assert findings(comparison, "short")["length"] == pytest.approx(-10, abs=1)
    assert findings(comparison, "plain")["unigram"] > 0
    shuffled = findings(comparison, "shuffled")
    assert shuffled.keys() == {"bigram", "skip_bigram"} and max(shuffled.values()) < 0
    assert findings(comparison, "blank").keys() == {"length"}


@pytest.mark.parametrize("system", ["same", "others"])
def test_text_from_the_same_source_gives_no_finding(comparison, system):
    assert not findings(comparison, system)


def test_repetition_is_neither_agreement_nor_evidence(comparison):
    assert findings(comparison, "repetitive").keys() <= {"repeats", "length"}
    of = {each.system: each for each in comparison.effects if each.statistic == "unigram"}
    few, all_ = of["repetitive"], of["others"]
    assert few.low < all_.value < few.high and few.high - few.low > 1.4 * (all_.high - all_.low)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("statistic", ["length", "bigram"])
def test_arviz_works_on_a_saved_result(comparison, statistic, tmp_path):
    comparison.fits[statistic].save(tmp_path / "fit.nc")
    data = az.from_netcdf(str(tmp_path / "fit.nc"))
    assert data["posterior"]["effect"].dims == ("chain", "draw", "system")
    assert "effect[short]" in az.summary(data, var_names=["effect"]).index
    some = data.sel(text=["references", "short"]).isel(line=slice(20))
    assert np.isfinite(az.loo(some, pointwise=True).pareto_k).all()
    assert az.plot_ppc_dist(some, num_samples=3, kind="ecdf", backend="matplotlib").viz


def test_training_text_in_another_script_is_named_and_hides_nothing(critic):
    references = ["".join(chr(0x4E00 + ord(c)) for c in line) for line in REFERENCES[:50]]
    found = critic.compare(references, {"half": [line[: len(line) // 2] for line in references]})
    assert findings(found, "half")["length"] == pytest.approx(-50, abs=3)
    assert "references' language" in found.warnings[0]


def test_three_lines_give_no_finding(critic):
    found = critic.compare(REFERENCES[:3], {"a": REFERENCES[3:6]})
    assert not found.findings and not found.warnings


@pytest.mark.parametrize(
    ("references", "systems", "message"),
    [
        (["a", "b"], {"x": ["a"]}, "2 lines but x has 1"),
        (["a", ""], {"x": ["a", "b"]}, "two references"),
        (["a", "b"], {"references": ["a", "b"]}, "another name"),
        (["a", "b"], {" ": ["a", "b"]}, "printable"),
        (["a", "b"], {}, "from 1 to 50"),
    ],
)
def test_refusals(critic, references, systems, message):
    with pytest.raises(UserError, match=message):
        critic.compare(references, systems)


def test_typography_shows_among_the_distinctive_words():
    found = distinctive(["It's हिंदी."] * 20, ["It’s late."] * 20, "words")
    assert {*found["more"]} == {"'", "हिंदी"} and {*found["less"]} == {"’", "late"}
