import gzip
import json
from pathlib import Path

import pytest

import pyromt
from pyromt.data.demo import sentences

PAIRS = sentences("test")[:120]
SOURCES, TARGETS = [pair.english for pair in PAIRS], [pair.german for pair in PAIRS]


def write(name, lines, end="\n"):
    Path(name).write_bytes("".join(line + end for line in lines).encode())
    return name


def joint(separator, sources=SOURCES, targets=TARGETS):
    return [f"{x}{separator}{y}" for x, y in zip(sources, targets, strict=True)]


def links_in(line):
    return {tuple(map(int, link.split("-"))) for link in line.split()}


@pytest.fixture(scope="module")
def aligner(tmp_path_factory):
    run = tmp_path_factory.mktemp("aligner")
    return run, [str(each) for each in pyromt.alignments(SOURCES, TARGETS, out=run)]


@pytest.fixture
def text(command):
    return write("en", SOURCES), write("de", TARGETS)


def test_trains_prints_saves_and_repeats(command, text, aligner):
    assert command("align", *text, "--out", "run").lines == aligner[1]
    assert command("align", *text, "--run", "run").lines == aligner[1]
    write("gold", (" ".join(f"{i}-{j}" for i, j in pair.links) for pair in PAIRS))
    scores = json.loads(command("aer", write("links", aligner[1]), "gold", "--json").out)
    assert scores["aer"] < 15
    assert (
        json.loads(command("evaluate", "run", *text, "gold", "--json").out).items() > scores.items()
    )
    assert all(float(line) < 0 for line in command("score", "run", *text).lines)


@pytest.mark.parametrize(
    "lines",
    [
        joint(" ||| "),
        joint("\t"),
        joint("\t|||\t"),
        [f"{line}\t \r" for line in joint(" \t")],
        [line.replace(" ", "   ") for line in joint("\t")],
        [line.replace(" ", "\t") for line in joint(" ||| ")],
    ],
    ids=["bars", "tab", "both", "trailing", "runs of spaces", "tabs between words"],
)
def test_a_joint_file_gives_the_same_links(command, aligner, lines):
    assert command("align", write("joint", lines)).lines == aligner[1]


def test_reads_stdin_and_gzip(command, aligner):
    text = "\ufeff" + "\r\n".join(joint(" ||| "))
    Path("joint.gz").write_bytes(gzip.compress(text.encode()))
    assert command("align", stdin=text).lines == command("align", "joint.gz").lines == aligner[1]


@pytest.mark.parametrize(
    ("lines", "fault"),
    [
        (["a ||| b", "a ||| b ||| c"], "line 2: found 2 of the separator |||"),
        (["a ||| b", "a|||b", "c ||| d"], "line 2: found 0 of the separator |||"),
        (["a\tb", "", "a\tb\t0-0"], "line 3: found 2 of the separator tab"),
        (["one side"], "line 1: found 0"),
    ],
)
def test_a_joint_line_needs_one_separator(command, lines, fault):
    refusal = command("align", write("joint", lines)).refusal
    assert f"joint, {fault}" in refusal and "source ||| target" in refusal


def test_only_spaces_and_tabs_part_words():
    line = "10\u00a0000 ||| <s>  a\u2028b\tc\x0cd"
    [found] = pyromt.alignments([line], [line])
    assert found.source == ["10\u00a0000", "|||", "<s>", "a\u2028b", "c\x0cd"]
    assert found.links == [(n, n) for n in range(5)]


@pytest.mark.parametrize("separator", [" ||| ", "\t"])
def test_blank_and_overlong_pairs_keep_their_lines(command, aligner, separator):
    odd = ["", f"dog{separator}", f"{separator}Hund", f"{'a ' * 2001}{separator}b"]
    lines = joint(separator)
    result = command("align", write("joint", lines[:2] + odd + lines[2:]))
    assert result.lines[2:6] == [""] * 4
    assert len(result.lines) == len(lines) + 4 and all(result.lines[6:])
    assert "blank side: lines 3, 4, 5" in result.err and "not linked: line 6" in result.err


def test_a_saved_aligner_names_the_pairs_that_it_leaves_out(command, aligner):
    files = write("x", ["I", "", "I", "a " * 2001, ""]), write("y", ["Ich", "Ich", "", "b", ""])
    linked, scored = (
        command("align", *files, "--run", aligner[0]),
        command("score", aligner[0], *files),
    )
    assert linked.lines == ["0-0", "", "", "", ""] and scored.lines[1:] == ["-inf"] * 4
    for result in (linked, scored):
        assert "lines 2, 3." in result.err and "2,000 words a side" in result.err
    nll = json.loads(command("evaluate", aligner[0], *files, "--json").out)["nll"]
    assert nll == pytest.approx(-float(scored.lines[0]), abs=1e-3)


def test_gold_past_the_end_of_a_sentence_is_refused(command, aligner):
    files = write("x", ["I see"] * 2), write("y", ["Ich sehe"] * 2)
    gold = write("gold", ["0-0 1-1", "0-0 1-1 50-60"])
    assert "end of sentence 2" in command("evaluate", aligner[0], *files, gold).refusal


def test_multitask_tells_gold_links_from_a_second_reference(command, tiny):
    assert command("fit", "multitask", *tiny, "--out=run").status == 0
    files = write("x", ["I see"]), write("y", ["Ich sehe"]), write("gold", ["0-0 1-1"])
    flags = ["--json", "--max-pieces=2", "--gold-base=0", "--gold-order=same"]
    with_gold = json.loads(command("evaluate", "run", *files, *flags).out)
    two_references = json.loads(command("evaluate", "run", "x", "y", "y", *flags).out)
    assert "aer" in with_gold and "nrefs:1" in str(with_gold)
    assert "aer" not in two_references and "nrefs:2" in str(two_references)


def test_methods_combine_the_two_directions(command, text, aligner):
    def method(name):
        lines = command("align", *text, "--run", aligner[0], "--method", name).lines
        return {(n, *link) for n, line in enumerate(lines) for link in links_in(line)}

    forward, reverse = method("forward"), method("reverse")
    assert len({(n, j) for n, _, j in forward}) == len(forward)
    assert len({(n, i) for n, i, _ in reverse}) == len(reverse)
    assert method("intersection") == forward & reverse and method("union") == forward | reverse
    assert forward & reverse < method("grow-diag-final-and") < forward | reverse


def test_probabilities_scores_and_threshold(command, text, aligner):
    flags = ["--run", aligner[0], "--probabilities", "--scores", "--threshold", "0.1"]
    for line, usual in zip(command("align", *text, *flags).lines, aligner[1], strict=True):
        score, links = line.split("\t")
        chances = {link: float(p) for link, p in (each.split(":") for each in links.split())}
        assert 0 < float(score) <= 1 and min(chances.values()) >= 0.1
        assert [link for link, chance in chances.items() if chance > 0.51] == usual.split()


def test_a_heat_map_shows_words_as_text(command, aligner):
    write("joint", ["I see ||| Ich sehe", r"<script> $\x$ ||| <script> $\x$"])
    flags = ["--run", aligner[0], "--heat-map", "map.svg", "--heat-map-line", 2]
    assert len(command("align", "joint", *flags).lines) == 2
    picture = Path("map.svg").read_text()
    assert r"$\x$" in picture and "&lt;script&gt;" in picture and "<script>" not in picture


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("en short", "en has 120 lines but short has 3"),
        ("en de short", "not 3"),
        ("en blank", "No line of the corpus is usable"),
        ("en de --out en", "already exists"),
        ("en de --out en/run", "Cannot write"),
        ("en de --out new --run old", "not both"),
        ("en de --run .", "is not a run"),
        ("en de --method union --threshold 0.3", "does not go with"),
        ("en de --heat-map map.txt", ".png"),
        ("en de --heat-map map.png --heat-map-line 121", "from 1 to 120"),
    ],
)
def test_mistakes_are_refused(command, text, arguments, message):
    write("short", SOURCES[:3]), write("blank", [""] * 120)
    assert message in command("align", *arguments.split()).refusal


def test_a_translator_cannot_align(command, text, run):
    assert "cannot align" in command("align", *text, "--run", run).refusal


def test_a_model_on_pieces_links_words_and_has_one_direction(command, text):
    flags = ["--train", *text, "--steps=1", "--vocabulary-size=330", "--width=8", "--out=run"]
    assert command("fit", "ibm1", *flags).status == 0
    lines = command("align", *text, "--run", "run").lines
    for line, x, y in zip(lines, SOURCES, TARGETS, strict=True):
        assert all(i < len(x.split()) and j < len(y.split()) for i, j in links_in(line))
    assert any(lines)
    result = command("align", write("joint", [f"{'犬' * 3000} ||| a", "I ||| Ich"]), "--run", "run")
    assert len(result.lines) == 2 and "8,192 pieces, so not linked: line 1." in result.err
    assert "Use forward" in command("align", *text, "--run", "run", "--method", "union").refusal
