import json
from pathlib import Path

import numpy as np
import pytest

import pyromt
from pyromt.analysis.samples import nearest


@pytest.fixture(scope="module")
def runs(tmp_path_factory, files, small):
    """Each trained until its output depends on z."""
    options = {"steps": 60, "warmup": 10, "learning_rate": 0.02, "batch_tokens": 512, "width": 32}
    options |= {"dropout": 0.0, "max_length": 48, "vocabulary_size": 500}
    one = {split: paths[:1] for split, paths in files.items()}
    own = {"lm": one, "sentence_vae": one, "aevnmt": files | small | {"feed": "inputs"}}
    return {n: pyromt.fit(n, tmp_path_factory.mktemp(n), **options | own[n]) for n in own}


@pytest.fixture
def english(files):
    return Path(files["train"][0]).read_text("utf-8").splitlines()


@pytest.mark.parametrize("name", ["lm", "sentence_vae", "aevnmt"])
def test_samples_repeat_under_a_seed_and_equal_pythons(command, runs, name):
    lines = command("sample", runs[name], "-n", 5, "--seed", 3).lines
    drawn = pyromt.load(runs[name]).sample(5, seed=3)
    assert lines == ["\t".join(text) if name == "aevnmt" else text for text in drawn]
    assert len({*lines}) == 5
    assert lines != command("sample", runs[name], "-n", 5, "--seed", 4).lines


def test_flags_reach_the_settings_whose_defaults_depend_on_them(command, files):
    flags = ["--architecture=rnn", "--prior=bernoulli", "--free-bits=2", "--width=8", "--steps=1"]
    [run] = command("fit", "aevnmt", "--train", *files["train"], *flags).lines
    settings = pyromt.load(run).settings
    assert (settings.guide, settings.min_rate, settings.layers) == ("bernoulli", 0, 1)


def test_greedy_samples_differ_only_through_z(command, runs):
    distinct = {n: len({*command("sample", runs[n], "--greedy").lines}) for n in runs}
    assert distinct["lm"] == 1 < distinct["sentence_vae"]


def test_a_sample_comes_with_its_nearest_training_sentence(command, runs, files, english):
    for line in command("sample", runs["aevnmt"], "-n", 3, "--nearest", files["train"][0]).lines:
        source, _, neighbour, distance = line.split("\t")
        assert [(neighbour, int(distance))] == list(nearest([source], english))


def test_a_homotopy_runs_between_the_two_sentences_codes(command, runs, english):
    system, ends = pyromt.load(runs["sentence_vae"]), [min(english, key=len), max(english, key=len)]
    lines = command("sample", runs["sentence_vae"], "--between", *ends, "-n", 3).lines
    first, last = system.codes(ends)
    assert lines == system.generate([first, (first + last) / 2, last])
    assert lines[0] != lines[2]


def test_codes_keep_the_order_of_the_lines_and_overwrite_nothing(command, runs, english):
    lines, system = [english[0], "", english[1]], pyromt.load(runs["aevnmt"])
    text = "\n".join(lines)
    alone = np.concatenate([system.codes([line]) for line in lines])
    printed = np.loadtxt(command("codes", runs["aevnmt"], stdin=text).lines)
    assert command("codes", runs["aevnmt"], "--out", "z.npy", stdin=text).lines == []
    for found in (printed, np.load("z.npy")):
        assert found == pytest.approx(alone, abs=1e-4)
    assert "already exists" in command("codes", runs["aevnmt"], "--out", "z.npy").refusal


def test_aevnmt_translates_from_the_centre_of_its_guide(runs, english):
    system, line = pyromt.load(runs["aevnmt"]), english[:1]
    [[default]], [[coded]], [[other]] = (
        system.candidates(line, **options)
        for options in ({}, {"code": system.codes(line)[0]}, {"code": system.codes(line)[0] + 1})
    )
    assert default.log_prob == pytest.approx(coded.log_prob, abs=1e-4)
    assert default.log_prob != pytest.approx(other.log_prob, abs=1e-3)


def test_perplexities_follow_from_the_scores_and_count_each_end(command, runs, files):
    text = files["valid"][0]
    scores = map(float, command("score", runs["sentence_vae"], text, "--samples", 50).lines)
    [line] = command("evaluate", runs["sentence_vae"], text, "--latent-samples", 50, "--json").lines
    metrics, words = json.loads(line), len(Path(text).read_text("utf-8").split()) + 8
    assert metrics["word_perplexity"] == pytest.approx(np.exp(-sum(scores) / words), rel=0.01)
    assert metrics["perplexity"] < metrics["word_perplexity"] < metrics["elbo_word_perplexity"]


def test_blank_lines_do_not_count_in_a_language_models_metrics(runs, english):
    system, spaced = pyromt.load(runs["sentence_vae"]), ["", english[0], " ", english[1]]
    assert system.evaluate(spaced) == system.evaluate(english[:2])
    assert len(system.score(spaced)) == 4


def test_a_probe_tells_two_languages_apart_and_not_two_halves_of_one(command, runs, files, english):
    Path("odd").write_text("\n".join(english[::2]), "utf-8")
    Path("even").write_text("\n".join(english[1::2]), "utf-8")
    apart, alike = (
        json.loads(command("probe", runs["aevnmt"], *flags, "--json").out)
        for flags in ([*files["train"], "--paired"], ["odd", "even", "--control", runs["lm"]])
    )
    assert min(apart["accuracy"], apart["control_accuracy"]) > 90
    assert max(alike["accuracy"], alike["control_accuracy"]) < 62
    assert alike["gain_low"] < 0 < alike["gain_high"]


@pytest.mark.slow
def test_judging_shows_that_a_weak_models_samples_are_worse_than_real_text(command, runs, files):
    texts = files["train"][0], files["valid"][0]
    found = json.loads(command("judge", runs["lm"], *texts, "--steps", 60, "--json").out)
    assert found["real_under_real"] < min(found["samples_under_real"], found["real_under_samples"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("sample lm --between a b", "has no homotopy"),
        ("sample lm -n 0", "at least 1"),
        ("sample lm --seed -1", "at least 0"),
        ("sample sentence_vae --between a b -n 1", "from 2 to"),
        ("sample sentence_vae --between a b --seed 1", "draws nothing"),
        ("codes sentence_vae stdin stdin", "reads codes from TEXT"),
        ("score lm stdin stdin", "scores TEXT"),
        ("score aevnmt stdin", "scores SOURCE TARGET"),
        ("score sentence_vae stdin --samples 100001", "from 1 to 100,000"),
        ("evaluate lm stdin --beam 2", "no use for --beam"),
        ("evaluate lm stdin stdin", "one text"),
        ("translate lm", "has no translate"),
        ("translate aevnmt --latent marginal", "--feed output"),
        ("probe aevnmt stdin stdin", "each with 5 different lines"),
        ("probe lm stdin stdin", "has no code"),
        ("judge lm stdin stdin", "several sentences"),
    ],
)
def test_a_mistake_gets_its_remedy(command, runs, arguments, message):
    name, run, *rest = arguments.split()
    assert message in command(name, runs[run], *rest, stdin="Hello.\n").refusal


def test_a_probe_names_a_long_line_by_its_own_file(command, runs, english, messages):
    Path("first").write_text("\n".join(english[:20]), "utf-8")
    Path("second").write_text("\n".join([*english[20:22], "goat " * 300, *english[22:40]]), "utf-8")
    command("probe", runs["sentence_vae"], "first", "second")
    assert messages.text.count("scored whole") == 1 and "line 3 of second" in messages.text
    command("probe", runs["sentence_vae"], "first", "second", "--control", runs["lm"])
    assert messages.text.count("scored whole: line 3 of second.") == 3
