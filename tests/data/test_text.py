import bz2
import gzip
import lzma
import random
import sys
import unicodedata

import pytest

from pyromt import UserError
from pyromt.data.text import MAX_CHARACTERS, clean_lines, read_aligned, read_ids, read_lines

LINES = ["Ein Hund läuft.", "", "Das Café ist zu."]
CLEAN = "".join(f"{line}\n" for line in LINES)


@pytest.fixture
def read(tmp_path):
    def read(content, name="text", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_lines(tmp_path / name, **options))

    return read


@pytest.mark.parametrize("inside", ["\r", "\u2028", "\u2029", "\x85", "\f", "\v", "\x1c"])
def test_only_a_line_feed_ends_a_line(read, inside):
    assert read(f"red{inside}dog\ncat\n") == [f"red{inside}dog", "cat"]


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(CLEAN.replace("\n", "\r\n"), id="CRLF"),
        pytest.param("\ufeff" + CLEAN, id="BOM"),
        pytest.param(CLEAN.replace("Das", "\ufeffDas"), id="BOM of a concatenated file"),
        pytest.param(CLEAN[:-1], id="no final newline"),
        pytest.param(CLEAN.replace("\n", " \t \n"), id="trailing space"),
        pytest.param(unicodedata.normalize("NFD", CLEAN), id="decomposed accents"),
    ],
)
def test_an_untidy_file_reads_as_the_clean_one(read, text):
    assert read(text) == LINES


@pytest.mark.parametrize(
    ("suffix", "module"), {"gz": gzip, "GZ": gzip, "xz": lzma, "bz2": bz2}.items()
)
def test_a_compressed_file_is_unpacked_unless_damaged(read, suffix, module):
    packed, name = module.compress(CLEAN.encode()), f"text.{suffix}"
    assert read(packed, name) == LINES
    for damaged in (CLEAN.encode(), packed[:-12]):
        with pytest.raises(UserError, match=f"Cannot read .*{name}"):
            read(damaged, name)


def test_compatibility_characters_are_kept(read):
    assert read("5\xa0m² ﬁx ℃\n") == ["5\xa0m² ﬁx ℃"]


def test_blank_lines_at_the_end_are_lines(read):
    assert read("dog\n\n \n") == ["dog", "", ""]


@pytest.mark.parametrize("repeats", [1, 10_000])  # the longer also passes the limit of a line
def test_carriage_returns_alone_are_named(read, repeats):
    with pytest.raises(UserError, match="carriage returns"):
        read(CLEAN.replace("\n", "\r") * repeats)


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 3001), ("utf-16", 1), ("utf-16-le", 1)])
def test_another_encoding_is_refused_until_named(read, encoding, line):
    content = ("plain\n" * 3000 + CLEAN).encode(encoding)  # past the decoder's first block
    with pytest.raises(UserError, match=f"old.txt, line {line}: .*--encoding"):
        read(content, "old.txt")
    assert read(content, encoding=encoding)[3000:] == LINES


def test_a_stray_nul_is_named(read):
    with pytest.raises(UserError, match="line 2: .*NUL"):
        read("dog\nc\0at\n")


@pytest.mark.parametrize("encoding", ["klingon", "hex", "utf-16"])
def test_a_wrong_encoding_flag_is_refused(read, encoding):
    with pytest.raises(UserError, match="--encoding"):
        read("dogs\n", encoding=encoding)


def test_stdin_ignores_the_locale(tmp_path, monkeypatch):
    (tmp_path / "text").write_bytes(CLEAN.encode())
    with (tmp_path / "text").open(encoding="latin-1") as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert list(read_lines("-")) == LINES


def test_an_empty_file_a_missing_file_and_a_folder_are_refused(read, tmp_path):
    with pytest.raises(UserError, match="text is empty"):
        read("")
    for path in (tmp_path / "absent", tmp_path):
        with pytest.raises(UserError, match=f"Cannot read .*{path.name}"):
            list(read_lines(path))


def test_a_million_tokens_are_refused_by_naming_the_limit(read):
    with pytest.raises(UserError, match=f"line 2 .*{MAX_CHARACTERS:,} characters"):
        read("dog\n" + "a " * 1_000_000)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_the_limit_does_not_count_the_line_end(read, end):
    longest = "a" * MAX_CHARACTERS
    assert read(f"{longest}{end}b{end}") == [longest, "b"]
    with pytest.raises(UserError, match="limit"):
        read(f"{longest}a{end}")


def test_unequal_files_are_named_with_their_counts(tmp_path):
    (tmp_path / "a.en").write_text("x\n" * 5)
    (tmp_path / "a.de").write_text("y\n" * 4)
    with pytest.raises(UserError, match="a.en has 5 lines but .*a.de has 4"):
        read_aligned([tmp_path / "a.en", tmp_path / "a.de"])


@pytest.mark.parametrize(
    ("ids", "warning"),
    [
        (["a,Life", "a,Life", "", "a,Work", "b,Life"], "ids, line 4: all of 'a,Work'"),
        (["a;Life", "a;Work"], "follows ';'"),
        (["Paris, Texas", "Rome, Italy"], ""),  # either reading gives the same documents
        (["Paris, Texas", "Paris, France", "Rome"], ""),
        (["Paris, Texas\tLife", "Paris, France\tLife"], ""),
    ],
)
def test_ids_that_may_be_two_columns_are_kept_with_a_warning(ids, warning, tmp_path, capsys):
    (tmp_path / "ids").write_text("\n".join(ids))
    assert read_ids(tmp_path / "ids") == ids
    said = capsys.readouterr().err
    assert warning in said if warning else not said


def test_stdin_cannot_be_both_sides():
    with pytest.raises(UserError, match="Only one"):
        read_aligned(["-", "-"])


@pytest.mark.parametrize(
    ("lines", "message"),
    [("A dog.", "list of sentences"), (["dog", float("nan")], "Line 2"), ([b"dog"], "Line 1")],
)
def test_python_input_that_is_not_sentences_is_refused(lines, message):
    with pytest.raises(UserError, match=message):
        list(clean_lines(lines))


def test_random_lines_survive_any_way_of_saving_them(read):
    rng = random.Random(0)
    letters, inner = "aßé²犬🦊", " \t\r\f\x85\xa0\u2028\u200d"

    def line():
        middle = rng.choices(letters + inner, k=rng.randrange(12))
        return "".join([rng.choice(letters), *middle, rng.choice(letters)])

    for _ in range(200):
        lines = [line() if rng.random() < 0.8 else "" for _ in range(rng.randint(1, 6))] + [line()]
        ends = rng.choices(["\n", "\r\n", " \n", "\t\r\n"], k=len(lines))
        text = rng.choice(["", "\ufeff"]) + "".join(map(str.__add__, lines, ends, strict=True))
        text = unicodedata.normalize(rng.choice(["NFC", "NFD"]), text[: rng.choice([None, -1])])
        encoding = rng.choice(["utf-8", "utf-16"])
        name, pack = rng.choice([("text", bytes), ("text.gz", gzip.compress)])
        assert read(pack(text.encode(encoding)), name, encoding=encoding) == lines
