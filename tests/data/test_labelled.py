import gzip

import pytest

from pyromt import Examples, UserError
from pyromt.data.labelled import Labelled, read_labelled

EXPECTED = [Labelled("pos", 'A "fine", warm café'), Labelled("neg", "Dull")]
PLAIN = 'pos\tA "fine", warm café\nneg\tDull\n'
QUOTED = '"A ""fine"", warm café"'


@pytest.fixture
def read(tmp_path):
    def read(suffix, text, encoding="utf-8"):
        file, data = tmp_path / f"texts.{suffix}", text.encode(encoding)
        file.write_bytes(gzip.compress(data) if suffix.endswith("gz") else data)
        return read_labelled(file, encoding)

    return read


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        ("tsv", PLAIN),
        ("txt.gz", PLAIN),
        ("tsv", '\ufeffpos \t A "fine", warm cafe\u0301\t\r\n\t\r\n\r\nneg\tDull'),
        ("tsv", 'sentence\tlabel\nA "fine", warm café\tpos\nDull\tneg'),
        ("tsv", f"tweet\tClass\n{QUOTED}\tpos\nDull\tneg"),
        ("tsv", f'"label"\t"text"\n"pos"\t{QUOTED}\n"neg"\t"Dull"'),  # as R writes it
        ("csv", f"pos,{QUOTED}\nneg,Dull"),
        ("CSV.gz", f"Label, Text\r\npos, {QUOTED}\r\n,\r\nneg, Dull\r\n"),
        ("csv", f",text,stars,label\n0,{QUOTED},5,pos\n1,Dull,1,neg"),  # as pandas does
        ("csv", f"label,text\npos,{QUOTED}\nlabel,text\nneg,Dull"),
        ("csv", f"pos;{QUOTED}\nneg;Dull"),
        ("csv", PLAIN),
        ("csv", 'pos,"A ""fine"",\r\nwarm café"\r\nneg,Dull'),
    ],
)
def test_every_form_of_a_table_gives_the_same_examples(read, suffix, text):
    assert read(suffix, text) == EXPECTED


def test_another_encoding_is_read_when_it_is_named(read):
    assert read("tsv", PLAIN, "utf-16") == EXPECTED


def test_stray_quotes_in_a_tab_separated_file_are_all_text(read):
    texts = ['"Never closed', '"Wow"', 'closed"']
    assert [each.text for each in read("tsv", "".join(f"a\t{t}\n" for t in texts))] == texts


@pytest.mark.parametrize("text", ["topic\tRain\ntopic\tSun", "Topic\tIt may rain\nother\tHi"])
def test_a_label_that_could_head_a_column_is_an_example(read, text):
    assert len(read("tsv", text)) == 2


@pytest.mark.parametrize("gap", [" ", "\n  "])
def test_sentiment_trees_give_the_roots_label_and_each_words(read, gap):
    trees = f"\n(3{gap}(2 -LRB-){gap}(4 (3 8\xa01/2) (1 -RRB-)))\n(0 Awful)"
    assert read("txt", trees) == [("3", "( 8\xa01/2 )", ("2", "3", "1")), ("0", "Awful", ("0",))]


@pytest.mark.parametrize(
    ("suffix", "text", "message"),
    [
        ("tsv", "", "is empty"),
        ("tsv", "\t\n\n", "holds no labelled text"),
        ("csv", "label,text\n", "holds no labelled text"),
        ("tsv", "a\tx\n\nno label", "line 3: expected a label and a text, parted by a tab"),
        ("tsv", "a\tx\n\ty", "line 2: expected"),
        ("tsv", "1\ta\tx", "line 1: .* add a header"),
        ("txt", "a,x", "ends in .csv"),
        ("csv", 'a,"x\ny"\nb,one, two', "line 3: .* with quotes around"),
        ("csv", 'a,x\nb,"open\nc,y', "line 2: this is not CSV"),
        ("csv", "Reviews,\nlabel,text\na,x", "line 2 looks like a header"),
        ("csv", "Reviews,\na,x\nb,y", "line 1 has no text"),
        ("tsv", "y\tx\n" + "a\tgood\nb\tbad\n" * 5, "line 1 looks like a header"),
        ("tsv", "".join(f"Text {n}\t{n % 2}\n" for n in range(5)), "first column .* like text"),
        ("txt", "(3 (2 a) (2 b)\n", "line 1.*bracket"),
    ],
)
def test_a_faulty_file_is_refused_with_its_place(read, suffix, text, message):
    with pytest.raises(UserError, match=message) as refusal:
        read(suffix, text)
    assert f"texts.{suffix}" in str(refusal.value)


def test_examples_that_cannot_be_used_are_dropped_aloud(messages):
    train = Examples(["Good film", "", "Bad film"], [1, 1, 0]).encode(300)
    valid = Examples(["GOOD", "film", "a b c"], [1, 2, 0]).encode(train.vocabulary, max_length=2)
    assert train.vocabulary.labels == ["0", "1"] and valid.sides == [["GOOD"], ["1"]]
    for warning in ("side: example 2", "lacks: example 2", "(--max-length): example 3"):
        assert warning in messages.text
    with pytest.raises(UserError, match="labels, not 1"):
        Examples(["Good", "Fine"], ["a", "a"]).encode(300)
