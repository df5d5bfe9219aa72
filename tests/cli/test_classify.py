import json
import math
from pathlib import Path

import pytest

import pyromt
from pyromt.systems.classifier import Prediction

TEXTS = ["I need my goat .", "We like the <b>hospital</b> today", "我喜欢狗"]


@pytest.fixture(scope="module")
def run(labelled_files, tmp_path_factory):
    """Untrained Bernoulli gates are a mixture of open and shut."""
    folder, options = tmp_path_factory.mktemp("rationale"), {"width": 8, "gates": "bernoulli"}
    return pyromt.fit("rationale", folder, steps=1, **labelled_files | options)


@pytest.fixture
def predicted(command, run):
    return [*map(json.loads, command("classify", run, "--json", stdin="\n".join(TEXTS)).lines)]


def test_a_prediction_marks_each_run_of_read_words():
    found = Prediction("<a>", 0.5, "x <y>  z w 狗猫", [0, 0.2, 1, 0, 0, 1])
    assert str(found) == "<a>\tx [<y>  z] w 狗[猫]"
    assert found._repr_html_() == "<b>&lt;a&gt;</b> x <mark>&lt;y&gt;  z</mark> w 狗<mark>猫</mark>"


def test_each_line_gets_a_label_and_its_own_text(command, run, predicted):
    assert predicted[2]["words"] == [*TEXTS[2]] and [each["text"] for each in predicted] == TEXTS
    shown = [str(Prediction(*(each[key] for key in Prediction._fields))) for each in predicted]
    lines = command("classify", run, stdin="\ufeff" + " \r\n\r\n".join(TEXTS)).lines
    assert lines == [shown[0], "", shown[1], "", shown[2]]
    assert command("classify", run, "--json", stdin="\n").lines == ["null"]


def test_score_and_evaluate_agree_with_classify(command, run, predicted, messages):
    rows = [(each["label"], each["text"]) for each in predicted]
    rows += [("unseen", TEXTS[0]), ("country", "")]
    Path("test.csv").write_text("".join(f"{label},{text}\n" for label, text in rows), "utf-8")
    known = [math.log(each["probability"]) for each in predicted]
    scores = [*map(float, command("score", run, "test.csv").lines)]
    assert scores == pytest.approx([*known, -math.inf, -math.log(4)], abs=1e-4)
    shares = [sum(each["gates"]) / len(each["gates"]) for each in [*predicted, predicted[0]]]
    expected = {"accuracy": 60, "nll": (math.log(4) - sum(known)) / 4, "selected": 25 * sum(shares)}
    metrics = json.loads(command("evaluate", run, "test.csv", "--json").out)
    assert metrics == pytest.approx(expected, abs=1e-3)
    assert "lacked in example 4" in messages.text and "no text in example 5" in messages.text


def test_trees_say_which_kinds_of_word_are_kept(command, monkeypatch):
    Path("trees").write_text("(3 (2 a) (3 (4 fine) (2 film)))\n(1 (0 dull) (1 (2 a) (2 film)))")
    system = type(
        pyromt.load(pyromt.fit("rationale", "run", train=["trees"], valid=["trees"], steps=1))
    )
    predict, gates = system._predict, [[0, 1, 0.5], [0.1, 0, 0]]
    monkeypatch.setattr(system, "_predict", lambda *given: (predict(*given)[0], gates))
    metrics = json.loads(command("evaluate", "run", "trees", "--json").out)
    assert [metrics[key] for key in ("selected", "sentiment_kept", "neutral_kept")] == [50, 100, 25]


@pytest.mark.parametrize(
    ("arguments", "stdin", "message"),
    [
        ("evaluate -", "no label here", "stdin, line 1: expected a label and a text"),
        ("evaluate -", "unseen\tA dog", "No label is one of training's: country, home"),
        ("evaluate -", "home\t\nhome\t", "Every text is blank"),
        ("score --samples 3", "home\tA dog", "no use for --samples"),
        ("classify", "fine\n" + "a " * 10_001, "10,000 words: line 2"),
        ("translate", "A dog", "has no translate"),
    ],
    ids=range(6),
)
def test_mistakes_get_a_message(command, run, arguments, stdin, message):
    name, *rest = arguments.split()
    assert message in command(name, run, *rest, stdin=stdin).refusal


def test_a_blank_row_keeps_its_place_among_the_scores(command, run):
    first, second = command("score", run, "-", stdin="home\tA dog\noffice\tA goat\n").lines
    spaced = command("score", run, "-", stdin="home\tA dog\n\noffice\tA goat\n\n").lines
    assert spaced == [first, "0.0000", second]
