from pathlib import Path

import pytest

import pyromt
from pyromt.distributions import Words


@pytest.fixture(scope="module")
def sources(corpus):
    return corpus.sides[0][:6]


@pytest.fixture
def translate(command, run, sources):
    """Short translations of stdin. In float32, a line's neighbours do not change its score."""

    def translate(*flags, lines=sources):
        text = "".join(f"{line}\n" for line in lines)
        return command(
            "translate", run, *flags, "--max-pieces=8", "--precision=float32", stdin=text
        )

    return translate


def scores(result):
    return [float(line.partition("\t")[0]) for line in result.lines]


def test_each_line_gets_its_own_translation_in_order(translate, sources):
    together = scores(translate("--scores"))
    alone = [scores(translate("--scores", lines=[line]))[0] for line in sources]
    assert together == pytest.approx(alone, abs=1e-3)
    assert together != pytest.approx(alone[::-1], abs=1e-3)


def test_a_file_stdin_and_the_library_agree(translate, run, sources):
    Path("text").write_bytes("\r\n".join(sources).encode("utf-16"))
    expected = pyromt.load(run, precision="float32").translate(sources, max_pieces=8)
    assert translate().lines == translate("-").lines == expected
    assert translate("text", "--encoding=utf-16", lines=[]).lines == expected


@pytest.mark.parametrize(("flag", "each"), [("--beam=1", 1), ("--nbest=3", 3), ("--samples=2", 2)])
def test_blank_lines_stay_in_place_across_batches(translate, monkeypatch, flag, each):
    monkeypatch.setattr("pyromt.systems.translator._LINES_AT_ONCE", 2)
    lines = ["", "A dog.", " \t", "\xa0", "A cat.", "", ""]
    found = scores(translate(flag, "--scores", lines=lines))
    assert [score < 0 for score in found] == [bool(x.strip()) for x in lines for _ in range(each)]
    assert translate(flag, lines=[""]).lines == [""] * each


def test_a_line_past_the_models_length_is_translated_whole_and_named(translate, monkeypatch):
    monkeypatch.setattr("pyromt.systems.translator._LINES_AT_ONCE", 2)
    sentence = "The dog sees the cat."
    result = translate(lines=[sentence, "", " ".join([sentence] * 20), sentence])
    first, blank, long, last = result.lines
    assert (blank, long, last) == ("", " ".join([first] * 20), first)
    assert "translated in parts: line 3." in result.err


def test_nbest_lists_are_ranked_and_start_with_the_translation(translate):
    flags = ["--beam=4", "--length-penalty=0", "--scores"]
    result = translate("--nbest=3", *flags)
    assert result.lines[::3] == translate(*flags).lines
    for first, second, third in zip(*[iter(scores(result))] * 3, strict=True):
        assert first >= second >= third and first > third


def test_a_seed_repeats_samples(translate):
    first, again, other = (translate("--samples=4", f"--seed={n}").lines for n in (0, 0, 1))
    assert first == again != other and len(first) == 24
    assert translate("--samples=4").lines != translate("--samples=4").lines


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--code 1 0", {"code": (1, 0)}),
        ("--latent mode", {"latent": "mode"}),
        ("--latent sample --seed 3", {"latent": "sample", "seed": 3}),
        ("--latent soft --seed 3", {"latent": "soft", "seed": 3}),
    ],
)
def test_choosing_z_changes_the_result_as_in_the_library(command, run, sources, flags, options):
    def library(**options):
        found = pyromt.load(run).candidates(sources, max_pieces=16, **options)
        return [f"{best.log_prob:.4f}\t{best.text}" for [best] in found]

    flags = [*flags.split(), "--scores", "--max-pieces=16"]
    result = command("translate", run, *flags, stdin="\n".join(sources))
    assert result.lines == library(**options) != library()


def test_search_flags_reach_the_search(translate, monkeypatch):
    search, calls = Words.search, []

    def noting(words, *settings):
        calls.append(settings)
        return search(words, *settings)

    monkeypatch.setattr(Words, "search", noting)
    result = translate("--beam=3", "--length-penalty=0.5", "--min-pieces=8")
    assert set(calls) == {(3, 0.5, 8, 8)}
    assert "(--max-pieces): lines 1, 2, 3, 4, 5, 6." in result.err


def test_the_checkpoint_can_be_chosen(translate):
    default, last = translate("--scores"), translate("--scores", "--checkpoint=last")
    assert translate("--scores", "--checkpoint=best").lines == default.lines != last.lines


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--beam 0", "--beam must be"),
        ("--beam 2 --samples 2", "leave out --beam"),
        ("--beam 2 --nbest 3", "--beam 3 or wider"),
        ("--beam 100000", "limits are a beam of"),
        ("--min-pieces 9 --max-pieces 8", "--min-pieces cannot"),
        ("--max-pieces 9999999999", "limit of --min-pieces and --max-pieces"),
        ("--length-penalty 1000", "limit of --length-penalty"),
        ("--seed -1", "--seed must be"),
        ("--code 1", "--code takes 2 whole numbers"),
        ("--code 0 0.5", "--code takes 2 whole numbers"),
        ("--code 0 0 --latent mode", "give one of them"),
        ("--checkpoint first", "--checkpoint"),
        ("--device tpu", "--device tpu"),
        ("absent.txt", "Cannot read absent.txt"),
    ],
)
def test_a_mistake_is_a_message(command, run, flags, message):
    assert message in command("translate", run, *flags.split(), stdin="A dog.\n").refusal


def test_unusable_input_is_a_message(command, translate):
    assert "stdin is empty" in translate(lines=[]).refusal
    assert "stdin, line 1 passes the limit" in translate(lines=["a " * 1_000_000]).refusal
    assert "absent is not a run" in command("translate", "absent").refusal


def test_a_model_with_no_latent_refuses_a_code(command, corpus, small):
    pyromt.save(pyromt.find("transformer")(corpus.vocabulary, **small), "run")
    assert "no latent" in command("translate", "run", "--code", "1", stdin="A dog.\n").refusal
