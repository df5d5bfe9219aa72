import json
import operator
from pathlib import Path

import pytest
import sacrebleu

import pyromt
from pyromt.metrics.utilities import chrf

CANDIDATES = ["a dog runs", "the dog runs fast", "the cat runs", "the dog ran fast", "the cat runs"]


def by_sacrebleu(candidates, references):
    return max(
        candidates, key=lambda h: sum(sacrebleu.sentence_chrf(h, [r]).score for r in references)
    )


def test_exact_match_gives_the_commonest_and_the_first_of_equals():
    assert pyromt.mbr(CANDIDATES, utility=operator.eq) == "the cat runs"
    assert pyromt.mbr(CANDIDATES[:4], utility=operator.eq) == "a dog runs"


def test_the_candidate_is_the_hypothesis():
    assert pyromt.mbr(["ab", "abcd"], ["abc"], lambda h, r: h in r) == "ab"


@pytest.mark.parametrize("utility", ["chrf", "bleu", "meteor", "unigram", "skip-bigram"])
def test_a_blank_wins_only_among_blanks(utility):
    assert pyromt.mbr(["", "", "x", "y"], [""], utility) == "x"
    assert pyromt.mbr(["", " "], utility=utility) == ""


def test_a_costly_utility_sees_only_the_shortlist():
    seen = set()
    best = pyromt.mbr(CANDIDATES, ["the dog ran"], lambda h, _: seen.add(h) or len(h), shortlist=2)
    assert seen == {"the dog ran fast", best} and best == "the dog runs fast"


def test_the_command_chooses_for_each_source(command):
    groups = [CANDIDATES, [""] * 5, CANDIDATES[:4] + CANDIDATES[1:2]]
    text = "".join(f"{line}\r\n" for group in groups for line in group)
    assert command("mbr", "-n", 5, stdin=text).lines == [by_sacrebleu(g, g) for g in groups]
    Path("judges").write_text("a dog\nx\nran\n")
    lines = command("mbr", "-n", 5, "--references", "judges", "-m", 1, stdin=text).lines
    assert lines == ["a dog runs", "", "the dog ran fast"]
    Path("own.py").write_text("def short(hypothesis, reference):\n    return -len(hypothesis)\n")
    lines = command("mbr", "-n", 5, "--utility", "own.py:short", stdin=text).lines
    assert lines == ["a dog runs", "", "a dog runs"]


def test_the_command_answers_before_it_has_read_everything(command):
    result = command("mbr", "-n", 2, stdin="a\na\nb\n")
    assert (result.status, result.out) == (1, "a\n")
    assert "3 lines, which is not a multiple of -n 2" in result.err
    assert command("mbr", "-n", 3, stdin="a\na\nb\n\n \n").lines == ["a"]


def test_translate_chooses_among_its_own_samples(command, run, files):
    flags = [run, files["valid"][0], "--samples", 6, "--seed", 1, "--epsilon", 0.02]
    samples = command("translate", *flags).out
    chosen = command("translate", *flags, "--mbr", "chrf").lines
    assert chosen == command("mbr", "-n", 6, stdin=samples).lines
    judged = command("translate", *flags, "--mbr", "chrf", "--references", 20).lines
    assert judged != chosen and {*judged} <= {*samples.splitlines()}
    metrics = command("evaluate", run, *files["valid"], *flags[2:], "--mbr", "chrf", "--json").out
    references = [Path(files["valid"][1]).read_text("utf-8").splitlines()]
    assert json.loads(metrics)["chrf"] == sacrebleu.corpus_chrf(chosen, references).score


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("mbr -n 0", "at least 1"),
        ("mbr -n 2 --utility rouge", "There is no utility 'rouge'"),
        ("mbr -n 2 --utility own.py:absent", "has no function 'absent'"),
        ("mbr -n 2 --utility own.py:text", "must give a number"),
        ("mbr -n 2 -m 2", "goes with --references"),
        ("translate RUN --mbr chrf", "--mbr goes with --samples"),
        ("translate RUN --top-k 3", "--top-k goes with --samples"),
        ("translate RUN --samples 5000 --mbr chrf", "limit of --mbr"),
    ],
)
def test_a_mistake_gets_its_remedy(command, run, arguments, message):
    Path("own.py").write_text("def text(hypothesis, reference):\n    return hypothesis\n")
    arguments = [run if each == "RUN" else each for each in arguments.split()]
    assert message in command(*arguments, stdin="a\nb\n").refusal


def test_one_word_lines_and_our_own_functions_are_scored():
    assert pyromt.mbr(["No", "Yes", "Yes"], utility="skip-bigram") == "Yes"
    assert pyromt.mbr(CANDIDATES, utility=chrf) == pyromt.mbr(CANDIDATES)
    with pytest.raises(pyromt.UserError, match="lists"):
        chrf("A dog", "The dog")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a\nb\n\nc\nd\n\n", "Blank lines"),
        ("0 ||| a ||| -1.2\n0 ||| b ||| -2\n", "numbers"),
        ("-1.20\ta\n-2.31\tb\n", "numbers"),
    ],
)
def test_layouts_that_would_be_misread_are_refused(command, text, cause):
    assert cause in command("mbr", "-n", 2, stdin=text).refusal
