import json
from pathlib import Path

import pytest

import pyromt
from pyromt import Tree, read_trees


@pytest.fixture(scope="module")
def runs(tree_files, tmp_path_factory):
    folder, options = tmp_path_factory.mktemp("parsers"), tree_files | {"steps": 3}
    for name in ("crf_parser", "rnng_parser"):
        pyromt.fit(name, folder / name, width=8, layers=1, **options)
    frozen = {"start": folder / "crf_parser", "parser_weight": 0, "grammar_width": 8}
    pyromt.fit("rnng", folder / "rnng", **options | frozen)
    return {path.name: path for path in folder.iterdir()}


@pytest.mark.parametrize("flags", ["crf_parser", "rnng_parser", "rnng --samples 3"])
def test_each_line_gets_a_tree_of_its_own_words_that_reads_back(command, runs, flags):
    name, *flags = flags.split()
    text = "\ufeffI see ( you ) . \r\n\r\nÜnseen\xa0word\tx\r\nHi"
    lines = command("parse", runs[name], *flags, stdin=text).lines
    words = [line and Tree.of(line).sentence for line in lines]
    assert words == ["I see -LRB- you -RRB- .", "", "Ünseen\xa0word x", "Hi"]
    assert lines[0] == command("parse", runs[name], *flags, stdin="I see ( you ) .").lines[0]


def test_a_frozen_guide_is_the_parser_that_started_it(command, runs, tree_files):
    def metrics(name, *flags):
        return json.loads(
            command("evaluate", runs[name], *tree_files["valid"], *flags, "--json").out
        )

    own = metrics("rnng", "--samples", 4)
    assert own.items() > metrics("crf_parser").items()
    assert own == metrics("rnng", "--latent-samples", 4, "--proposal", runs["crf_parser"])
    other = metrics("rnng", "--samples", 4, "--proposal", runs["rnng_parser"])
    assert other.items() > metrics("rnng_parser").items()
    assert other["perplexity"] != own["perplexity"] and 1 <= other["effective_samples"] <= 4


def test_samples_are_scored_with_and_without_their_trees(command, runs):
    rows = [line.split("\t") for line in command("sample", runs["rnng"], "--seed", 1).lines]
    assert [Tree.of(tree).sentence for _, tree in rows] == [sentence for sentence, _ in rows]
    Path("trees").write_text("(S (X I)) (UNSEEN (X I))")
    for flags in ([runs["rnng"], "--trees"], [runs["rnng_parser"]]):
        known, unseen = map(float, command("score", *flags, "trees").lines)
        assert float("-inf") == unseen < known < 0
    first, blank, again = command("score", runs["rnng"], "--samples", 5, stdin="I\n\nI").lines
    assert first == again and blank == "-inf"


def test_text_joins_a_run_and_it_resumes(command, runs, tree_files):
    Path("text").write_text("\n".join(tree.sentence for tree in read_trees(*tree_files["valid"])))
    flags = ["--train", *tree_files["train"], "--source-text", "text", "--parser-weight", 5]
    assert command(
        "fit",
        "rnng",
        *flags,
        "--start",
        runs["rnng"],
        "--steps",
        2,
        "--log-every",
        1,
        "--out",
        "semi",
    ).lines
    assert command("fit", "rnng", "--out", "semi", "--resume", "--steps", 3).lines
    assert "entropy.t" in Path("semi/metrics.jsonl").read_text()


def test_freezing_an_untrained_guide_is_not_silent(tree_files, tmp_path, messages):
    small = {"width": 8, "layers": 1, "grammar_width": 8, "steps": 1}
    pyromt.fit("rnng", tmp_path / "run", **tree_files | small, parser_weight=0)
    assert "being frozen" in messages.text


@pytest.mark.parametrize(
    ("arguments", "text", "cause"),
    [
        ("parse crf_parser", "a\n" + "a " * 501, "500 words: line 2"),
        ("parse crf_parser --samples 3", "a", "no use for --samples"),
        ("parse rnng --samples 0", "a", "from 1"),
        ("parse rnng", "(S (NP (X a)))", "is a tree"),
        ("evaluate rnng -", "a b", "outside any tree"),
        ("evaluate rnng - --beam 2", "(S (X a))", "no use for --beam"),
        ("sample rnng --greedy", "", "no use for --greedy"),
        ("fit crf_parser --start rnng_parser", "", "cannot --start"),
        ("fit rnng --train - --source-text plain", "(S (X a))", "needs --start"),
        ("fit rnng --grammar-width 1", "", "width of 2"),
    ],
    ids=range(10),
)
def test_refusals(command, runs, arguments, text, cause):
    words = arguments.split()
    named = [
        word if (words[0], at) == ("fit", 1) else runs.get(word, word)
        for at, word in enumerate(words)
    ]
    assert cause in command(*named, stdin=text).refusal
