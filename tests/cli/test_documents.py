import json
from pathlib import Path

import pytest
import torch

import pyromt
from pyromt.train.run import weights_of

SHORT = "--max-pieces=3", "--beam=1"
OTHERS = ["doc_multisource", "doc_star", "doc_global", "doc_topic", "doc_latent"]


def write(name, lines):
    Path(name).write_bytes("".join(f"{line}\n" for line in lines).encode())
    return name


def slow(*cases):
    return [pytest.param(case, marks=pytest.mark.slow) for case in cases]


@pytest.fixture(scope="module")
def concat(tmp_path_factory, documents, small):
    """Untrained, which is enough for context to move every score."""
    torch.manual_seed(0)
    system = pyromt.find("doc_concat")(documents.vocabulary, max_length=48, **small)
    return pyromt.save(system, tmp_path_factory.mktemp("concat"))


@pytest.fixture
def sentences(tmp_path, documents, small):
    system = pyromt.find("transformer")(documents.vocabulary, **small)
    return pyromt.save(system, tmp_path / "sentences")


@pytest.fixture
def data(command, documents):
    """Flags for 60 training lines and 2 validation lines, with their ids."""
    sides = dict(zip(("en", "de", "ids"), (*documents.sides, documents.ids), strict=True))
    train, valid = (
        [write(f"{split}.{name}", lines[:count]) for name, lines in sides.items()]
        for split, count in (("train", 60), ("valid", 2))
    )
    ids = "--documents", train[2], "--valid-documents", valid[2]
    return ["--device=cpu", "--train", *train[:2], "--valid", *valid[:2], *ids]


def test_each_line_in_gives_one_out_across_chunks(command, concat, documents, monkeypatch):
    a, b, c = documents.sides[0][:3]
    write("in", lines := ["", a, b, "", " ", c, " ".join([c] * 12), b, "", a, b, ""])
    flags = "translate", concat, "in", "--scores", "--precision=float32", *SHORT
    result = command(*flags)
    scores, texts = zip(*(line.split("\t") for line in result.lines), strict=True)
    assert [float(score) < 0 for score in scores] == [bool(line.strip()) for line in lines]
    assert "in parts: line 7" in result.err
    assert texts[1:3] == texts[9:11]
    assert float(scores[2]) == pytest.approx(float(scores[10]), abs=1e-3)
    assert float(scores[2]) != pytest.approx(float(scores[7]), abs=1e-3)
    monkeypatch.setattr("pyromt.systems.translator._LINES_AT_ONCE", 2)
    again = [float(line.split("\t")[0]) for line in command(*flags).lines]
    assert again == pytest.approx([*map(float, scores)], abs=1e-3)
    assert len(command("translate", concat, "in", "--samples=2", SHORT[0]).lines) == 2 * len(lines)


@pytest.mark.parametrize("name", ["translate", "score", "evaluate"])
def test_ids_do_what_blank_lines_do(command, concat, documents, name):
    flags = {"translate": ["--scores", *SHORT], "score": [], "evaluate": ["--json", *SHORT]}[name]
    sides = [side[:4] for side in documents.sides[: 1 if name == "translate" else 2]]
    plain = [write(f"plain{n}", side) for n, side in enumerate(sides)]
    spaced = [write(f"spaced{n}", [*side[:2], "", *side[2:]]) for n, side in enumerate(sides)]
    expected = command(name, concat, *spaced, *flags).lines
    del expected[2:3]
    assert command(name, concat, *plain, *flags).lines != expected
    flags += ["--documents", write("ids", "aabb")]
    assert command(name, concat, *plain, *flags).lines == expected
    write("ids", "aab")
    assert "line 4. Give one for each line in ids" in command(name, concat, *plain, *flags).refusal


def test_a_sentence_model_refuses_ids(command, sentences, data):
    for name, *files in [("translate",), ("score", "valid.de"), ("evaluate", "valid.de")]:
        result = command(name, sentences, "valid.en", *files, "--documents=valid.ids")
        assert "no use for --documents" in result.refusal
    assert "reads each sentence alone" in command("fit", "transformer", *data).refusal


def test_contrastive_accuracy_follows_the_scores_in_context(command, concat, sentences):
    sources, endings = ["We buy the cow .", "It is small ."], ["Sie ist klein .", "Er ist klein ."]
    system, entries = pyromt.load(concat), []
    for distance, before in enumerate(["Wir kaufen die Kuh .", "Wir kaufen das Rind ."]):
        first, second = (system.score(sources, [before, ending])[1] for ending in endings)
        dst = [f"{before} _eos {ending}" for ending in endings]
        entry = {"src": " _eos ".join(sources), "dst": dst}
        entries += [entry | {"true_ind": int(second > first), "ctx_dist": distance}]
        entries += [entry | {"true_ind": int(second < first), "ctx_dist": 9}]
        item = pyromt.read_contrastive(write("set.json", [json.dumps([entry | {"true_ind": 0}])]))
        assert system.contrast_scores(item) == [pytest.approx([first, second], abs=1e-3)]
    flags = write("set.json", [json.dumps(entries)]), "--contrastive", "--json"
    found = json.loads(command("evaluate", concat, *flags).lines[0])
    assert [found[f"accuracy.distance_{n}"] for n in (0, 1, 9)] == [100, 100, 0]
    assert json.loads(command("evaluate", sentences, *flags).lines[0])["accuracy"] == 50
    assert "no use for --beam" in command("evaluate", concat, *flags, "--beam=2").refusal


def test_fit_reads_both_files_of_ids_and_warns_of_useless_ones(command, data, sentences):
    def fit(*flags):  # refused only once the text is read
        return command("fit", "doc_concat", "--start", sentences, "--freeze", *flags).refusal

    assert fit(*data).startswith("pyromt: --freeze leaves nothing to train")
    assert "the validation text is one document" in fit(*data[:-2])
    assert "the text is one document" in fit(*data[:-4])
    assert "--valid-documents goes with --valid" in fit(*data[:4], *data[-2:])
    write("train.ids", range(60))
    assert "Every line is a document" in fit(*data)
    write("valid.ids", "abc")
    assert "valid.en has 2 lines but valid.ids has 3" in fit(*data)


@pytest.mark.parametrize("name", ["doc_cache", *slow(*OTHERS)])
def test_a_sentence_run_stays_frozen_even_after_a_resume(command, data, sentences, name):
    flags = "--start", sentences, "--freeze", "--steps=1", "--warmup=1", "--out=run"
    assert command("fit", name, *data, *flags).lines
    first = weights_of(pyromt.load("run", checkpoint="last", device="cpu"))
    assert command("fit", name, "--out=run", "--resume", "--steps=2", "--device=cpu").lines
    second = weights_of(pyromt.load("run", checkpoint="last", device="cpu"))
    start = weights_of(pyromt.load(sentences, device="cpu"))
    assert all(torch.equal(second[key], weight) for key, weight in start.items())
    assert any(not torch.equal(second[key], weight) for key, weight in first.items())


@pytest.mark.parametrize("name", ["doc_global", *slow("doc_concat", "doc_star", "doc_latent")])
def test_a_run_with_its_own_window_resumes_exactly(command, data, sentences, name):
    flags = "fit", name, *data, "--start", sentences, "--window=3", "--batch-tokens=200"
    assert command(*flags, "--steps=6", "--out=whole").lines
    assert command(*flags, "--steps=2", "--out=parts").lines
    resume = "fit", name, "--out=parts", "--resume", "--steps=6", "--device=cpu"
    assert "--window 3, which cannot change" in command(*resume, "--window=4").refusal
    assert command(*resume).lines
    whole, parts = (weights_of(pyromt.load(run, checkpoint="last")) for run in ("whole", "parts"))
    torch.testing.assert_close(whole, parts, rtol=0, atol=0)
    write("train.ids", ["one"] * 60)
    assert "is not what parts was trained on" in command(*resume).refusal


def test_blank_references_are_named_and_only_blank_ones_are_refused(command, concat, messages):
    source = write("source", ["I see you .", "We sleep ."])
    command("evaluate", concat, source, write("some", ["Ich sehe dich .", ""]), *SHORT)
    assert "One side is blank, and is scored as it is: line 2." in messages.text
    assert "not blank" in command("evaluate", concat, source, write("none", ["", " "])).refusal


def test_a_long_line_is_named_once(command, documents, small, messages):
    system = pyromt.find("doc_latent")(documents.vocabulary, max_length=48, **small)
    source = write("source", ["We sleep .", "goat " * 60])
    command("evaluate", pyromt.save(system, "run"), source, write("target", ["Ja ."] * 2), *SHORT)
    assert messages.text.count("scored whole: line 2 of source.") == 1
