import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from pyromt import Documents, UserError
from pyromt.data.outline import written


def write(folder, **texts):
    for name, text in texts.items():
        (folder / name).write_bytes(text.encode())
    return [folder / name for name in texts]


def grouped(corpus, kind=0):
    """The sources of each document, or section, joined."""
    marks, sources = corpus.marks[:, kind], np.array(corpus.sides[0])
    return ["".join(sources[marks == number]) for number in np.unique(marks)]


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        ("a\nb\n\nc\n", "A\nB\n\nC\n", ["ab", "c"]),
        ("\n\na\n\n\n\nb\nc\n\n", "\n\nA\n\n\n\nB\nC\n\n", ["a", "bc"]),
        ("\ufeffa\r\n \t\r\nb", "A\n\xa0\nB\n", ["a", "b"]),
        ("a\n\nb\n", "A\nlost\nB\n", ["ab"]),  # one blank side is a faulty pair, not a boundary
    ],
)
def test_a_line_that_is_blank_on_both_sides_ends_a_document(source, target, expected, tmp_path):
    assert grouped(Documents.read(*write(tmp_path, x=source, y=target))) == expected


@pytest.mark.parametrize(
    ("ids", "documents", "sections"),
    [
        ("1\n1\n\n1\n2\n", ["abc", "d"], ["abc", "d"]),
        ("1\n2\n2\n1\n1\n", ["a", "b", "cd"], ["a", "b", "cd"]),
        ("1\tx\n1\ty\n9\n1\ty\n2\ty\n", ["abc", "d"], ["a", "bc", "d"]),
        ("\ufeffé\r\ne\u0301 \r\n\r\né\t\r\nNew York", ["abc", "d"], ["abc", "d"]),
    ],
)
def test_ids_give_documents_and_sections(ids, documents, sections, tmp_path):
    corpus = Documents.read(*write(tmp_path, x="a\nb\n\nc\nd\n", y="A\nB\n\nC\nD\n", ids=ids))
    assert (grouped(corpus), grouped(corpus, 1)) == (documents, sections)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ids": ["1"]}, "end before line 2"),
        ({"ids": [*"123"]}, "3 document ids for 2 lines"),
        ({"ids": ["1", "\theading"]}, "Line 2 has no document id"),
        ({"ids": "12"}, "not one string or path"),
        ({"ids": Path("ids")}, "not one string or path"),
        ({"window": 0}, "one sentence or more"),
    ],
)
def test_faulty_ids_and_windows_are_refused(options, message):
    with pytest.raises(UserError, match=message):
        Documents(["a", "b"], ["A", "B"], **options)


def test_a_dropped_pair_is_named_by_its_line_in_the_file(messages):
    Documents(["a", "", "b", "c"], ["A", "", "B", ""])
    assert "Dropped 1" in messages.text and "line 4" in messages.text


def test_whole_documents_are_held_out(documents):
    train = Documents(*documents.sides, documents.ids)
    held = train.hold_out()
    assert len(held) + len(train) == len(documents) and len(held) >= len(documents) // 20
    assert not {*held.marks[:, 0]} & {*train.marks[:, 0]}


def test_an_epoch_has_each_sentence_once_in_passages_of_one_document(documents):
    corpus = Documents(*documents.sides, documents.ids, window=3).encode(documents.vocabulary)
    seen, places = Counter(), set()
    for batch in corpus.batches(500, seed=0):
        context = batch.context
        seen.update(tuple(row[row != 0].tolist()) for row in batch.source)
        places.update(context.places.tolist())
        for row in np.flatnonzero(context.places):
            assert context.documents[row] is context.documents[row - 1]
    assert places == {0, 1, 2}
    assert seen == Counter(map(tuple, corpus.vocabulary.encode(corpus.sides[0])))


@pytest.mark.parametrize("window", [2, 3, 8])
def test_a_translated_sentence_has_half_a_window_before_it(documents, window):
    outline, rows = documents.outline, np.arange(100)
    context = outline.around(rows, window)
    places, before = context.places[context.own], rows - outline.firsts[rows]
    assert (np.minimum(before, window // 2) <= places).all() and (places <= before).all()
    assert context.places.max() == window - 1
    found, expected = context.source.select(context.own), outline.source.select(rows)
    assert np.array_equal(found.joined(), expected.joined())


def test_any_files_give_documents_or_a_message(tmp_path):
    generator, outcomes = random.Random(0), Counter()
    parts = [b"a", b"b", b"a", b"b", b"", b"", b" ", b"\t", b"\r", "\ufeff\u2028".encode()]
    for _ in range(200):
        files, count = [tmp_path / name for name in "xyi"], generator.randint(1, 6)
        for file in files:
            lines = [b"".join(generator.choices(parts, k=2)) + b"\n" for _ in range(count)]
            file.write_bytes(
                b"".join(lines) + generator.choice([b""] * 20 + [b"\xff", b"\0", b"a"])
            )
        try:
            corpus = Documents.read(*files[: generator.choice([2, 3])])
        except UserError:
            outcomes["refused"] += 1
            continue
        outcomes["read"] += 1
        assert all(line.strip() for side in corpus.sides for line in side)
        again = written(corpus.sides, corpus.ids)[1]
        assert np.array_equal(*(np.diff(marks, axis=0) > 0 for marks in (again, corpus.marks)))
    assert min(outcomes["read"], outcomes["refused"]) > 30
