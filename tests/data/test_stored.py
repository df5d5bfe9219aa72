import gzip
import os
import random
from pathlib import Path

import numpy as np
import pytest
import torch

import pyromt
from pyromt import Corpus, UserError
from pyromt.data import stored
from pyromt.data.vocabulary import Vocabulary


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """Where every file is stored, however small."""
    monkeypatch.setattr(stored, "LARGE", 0)
    monkeypatch.setattr(stored.platformdirs, "user_cache_path", lambda name: tmp_path / name)
    return tmp_path / "pyromt"


@pytest.fixture
def sides(corpus):
    """With a blank side, a long one, a repeated source, and line ends that are not ours."""
    sources, targets = ([*side[:200]] for side in corpus.sides)
    sources[3], targets[5], sources[7], targets[9] = "", "wort " * 300, sources[6], "a\u2028b\rc"
    return sources, [target.strip() for target in targets]


@pytest.fixture
def paths(sides, tmp_path):
    source, target = ("".join(f"{line}\r\n" for line in side).encode() for side in sides)
    (tmp_path / "source").write_bytes(b"\xef\xbb\xbf" + source)
    (tmp_path / "target.gz").write_bytes(gzip.compress(target))
    return tmp_path / "source", tmp_path / "target.gz"


def prepared(corpus):
    held = corpus.hold_out()
    batches = [(b.source, b.target) for b in corpus.encode(400).batches(256, seed=0)]
    facts = held.sides, [[*side] for side in corpus.sides], corpus.fingerprint()
    return (*facts, corpus.vocabulary.serialised), batches


def test_a_stored_corpus_equals_one_in_memory_and_is_encoded_once(cache, sides, paths, monkeypatch):
    facts, batches = prepared(Corpus(*sides))
    for _ in range(2):
        found = prepared(corpus := Corpus.read(*paths))
        assert isinstance(corpus.sides[0], stored.Stored) and found[0] == facts
        torch.testing.assert_close(found[1], batches)
        for owner, name in (
            (Vocabulary, "learn"),
            (Vocabulary, "encode_all"),
            (stored, "read_lines"),
        ):
            monkeypatch.setattr(owner, name, None)
    assert cache.stat().st_mode & 0o077 == 0


def test_an_edited_file_is_read_afresh(cache, tmp_path):
    for text in ("one", "two"):
        (tmp_path / "text").write_text(text)
        assert [*Corpus.read(tmp_path / "text").sides[0]] == [text]


def test_a_file_that_changes_while_it_is_read_is_refused(cache, tmp_path, monkeypatch):
    (file := tmp_path / "text").write_text("one")
    read_lines = stored.read_lines

    def edited_first(*arguments):
        file.write_text("two")
        return read_lines(*arguments)

    with monkeypatch.context() as patch, pytest.raises(UserError, match="text changed"):
        patch.setattr(stored, "read_lines", edited_first)
        Corpus.read(file)
    file.write_text("one")
    assert [*Corpus.read(file).sides[0]] == ["one"]


def test_what_another_version_worked_out_is_not_used(cache, tmp_path, monkeypatch):
    (file := tmp_path / "text").write_text("one")
    with monkeypatch.context() as patch:
        patch.setattr(stored, "_code", lambda: b"older")
        patch.setattr(stored, "read_lines", lambda *_: ["cleaned another way"])
        Corpus.read(file)
    assert [*Corpus.read(file).sides[0]] == ["one"]


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        pytest.param("*/*", Path.unlink, id="only the folders are left"),
        pytest.param("*/0.npy", Path.unlink, id="some files are gone"),
        pytest.param("*/*", lambda file: os.truncate(file, 9), id="all are cut short"),
        pytest.param("*/lines", lambda file: os.truncate(file, 2000), id="the text is cut short"),
        pytest.param("*/", lambda folder: (folder / ".DS_Store").touch(), id="a stray file"),
    ],
)
def test_a_damaged_cache_gives_the_same_corpus(pattern, damage, cache, paths):
    facts, batches = prepared(Corpus.read(*paths))
    for path in [*cache.glob(pattern)]:
        damage(path)
    found = prepared(Corpus.read(*paths))
    assert found[0] == facts
    torch.testing.assert_close(found[1], batches)


def test_a_refused_file_leaves_no_text_behind(cache, paths):
    paths[0].write_bytes(b"fine\n\xff\n")
    with pytest.raises(UserError, match="line 2: this is not utf-8"):
        Corpus.read(*paths)
    assert {file.suffix for file in cache.iterdir()} <= {".lock"}


def test_rows_are_picked_as_from_a_list(cache, sides, paths):
    lines, generator = stored.Stored.read(paths[1]), random.Random(0)
    for _ in range(20):
        rows = sorted(generator.sample(range(200), 30))
        start, stop, row = (generator.randrange(-30, 30) for _ in range(3))
        own, expected = lines[np.array(rows)], [sides[1][each] for each in rows]
        assert [*own[start:stop]] == expected[start:stop] and own[row] == expected[row]


@pytest.mark.parametrize("name", ["lm", "hmm"])
def test_a_stored_corpus_trains_to_the_same_weights(name, cache, files, tmp_path, monkeypatch):
    train = files["train"][: len(pyromt.find(name).sides)]
    first = pyromt.fit(name, tmp_path / "stored", train=train, steps=2)
    monkeypatch.setattr(stored, "LARGE", 10**9)
    second = pyromt.fit(name, tmp_path / "memory", train=train, steps=2)
    assert (first / "last.safetensors").read_bytes() == (second / "last.safetensors").read_bytes()
