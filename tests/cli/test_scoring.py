import json
import math
from pathlib import Path

import pytest

import pyromt
from pyromt.data.text import read_aligned

SHORT = "--max-pieces=8"


def write(name, lines):
    Path(name).write_bytes("".join(f"{line}\n" for line in lines).encode())
    return name


def test_score_gives_each_pair_its_own_number_in_order(command, run, files):
    system, pairs = pyromt.load(run), zip(*read_aligned(files["valid"]), strict=True)
    alone = [system.score([source], [target], samples=2)[0] for source, target in pairs]
    few = command("score", run, *files["valid"], "--samples=2").lines
    assert list(map(float, few)) == pytest.approx(alone, abs=1e-3)
    assert few != command("score", run, *files["valid"], "--samples=32").lines


def test_one_side_can_be_stdin(command, run, files):
    source, target = files["valid"]
    piped = command("score", run, source, "-", stdin=Path(target).read_bytes().decode())
    assert piped.lines == command("score", run, source, target).lines
    assert "but stdin has 1." in command("score", run, source, "-", stdin="Hund\n").refusal


def test_blank_and_long_lines_are_scored_in_place(command, run):
    source = write("source", ["A dog.", "", "dog " * 100, "A dog.", "A dog."])
    result = command("score", run, source, write("target", ["Hund", "Hund", "Hund", "", "Hund"]))
    scores = list(map(float, result.lines))
    assert len(scores) == 5 and all(-math.inf < score < 0 for score in scores)
    assert scores[0] == pytest.approx(scores[4], abs=1e-3)
    assert "scored whole: line 3 of source." in result.err


def test_the_table_and_the_json_give_the_librarys_metrics(command, run, files):
    expected = pyromt.load(run).evaluate(*read_aligned(files["valid"]), max_pieces=8)
    [line] = command("evaluate", run, *files["valid"], SHORT, "--json").lines
    assert json.loads(line) == expected
    assert expected.keys() >= {"bleu", "chrf", "nll", "kl", "perplexity", "bleu_signature"}
    table = dict(map(str.split, command("evaluate", run, *files["valid"], SHORT).lines))
    assert table.keys() == expected.keys() and table["chrf"] == f"{expected['chrf']:.3f}"


def test_a_second_reference_counts(command, run, files):
    source, target = files["valid"]
    own = write("own", command("translate", run, source, SHORT).lines)
    result = command("evaluate", run, source, target, own, SHORT, "--tokeniser=char", "--json")
    metrics = json.loads(result.out)
    assert [metrics["bleu"], metrics["chrf"]] == pytest.approx([100, 100])
    assert "nrefs:2" in metrics["bleu_signature"] and "tok:char" in metrics["bleu_signature"]


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("score", "two", "scores SOURCE TARGET"),
        ("score", "two one", "two has 2 lines but one has 1"),
        ("score", "two two --samples 0", "from 1 to 100,000"),
        ("score", "one huge", "pieces for scoring: line 1"),
        ("score", "- -", "Only one"),
        ("evaluate", "", "at least one reference"),
        ("evaluate", "two", "at least one reference"),
        ("evaluate", "two two one", "two has 2 lines but one has 1"),
        ("evaluate", "two two --nbest 2", "one translation a line"),
    ],
)
def test_a_mistake_is_a_message(command, run, name, arguments, message):
    for file, lines in {"one": ["a"], "two": ["a", "b"], "huge": ["a " * 20_000]}.items():
        write(file, lines)
    assert message in command(name, run, *arguments.split()).refusal
