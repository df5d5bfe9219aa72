"""Seeded damage to run folders and to files of links. Each must work, or give a UserError."""

import json
import math
import shutil
from contextlib import contextmanager, suppress
from pathlib import Path
from random import Random

import pytest

import pyromt
from pyromt import UserError
from pyromt.data.links import Link, holds_links, read_links

KEPT = Path(__file__).parent.parent / "fixtures" / "format-1"
NAMES = sorted(record.stem for record in KEPT.glob("*.json"))
ODD = [None, -1, 0, 3, 0.5, math.nan, "", "x", [], [1], {"x": 1}]
SCRAPS = [*"01-?pS:.e²\xa0\ufeff\x00\t\r\n ", "9" * 5000]


@pytest.fixture(autouse=True)
def in_a_folder_with_the_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(KEPT / "text", "text")


def unpacked(name):
    shutil.unpack_archive(KEPT / f"{name}.tar.xz")
    return Path(name)


def damaged(content, random):
    """Mostly near the start, where a file's structure is."""
    at = random.randrange(min(len(content), random.choice([300, 3000, len(content)])))
    head, flipped = content[:at], bytes([content[at] ^ 1 << random.randrange(8)])
    gap = head + content[at + random.randint(1, 20) :]
    return random.choice([head, gap, *[head + flipped + content[at + 1 :]] * 3])


def edited(run, table, key, value):
    """Its settings.json with one value replaced, or for `...` left out."""
    description = json.loads((run / "settings.json").read_bytes())
    values = description[table] if table else description
    values[key] = value
    if value is ...:
        del values[key]
    return json.dumps(description).encode()


@contextmanager
def holding(path, content):
    """The block may be refused. Then the file is put back."""
    whole = path.read_bytes()
    path.write_bytes(content)
    with suppress(UserError):
        yield
    path.write_bytes(whole)


def score(run):
    record = json.loads((KEPT / f"{run.name}.json").read_bytes())
    assert len(pyromt.load(run, device="cpu").score_files(*record["files"], **record["options"]))


def resume(run):
    pyromt.fit(run.name, run, resume=True, steps=21, device="cpu")


@pytest.mark.parametrize("name", NAMES)
def test_a_run_with_a_damaged_file(name):
    run, random = unpacked(name), Random(name)
    for file in ("settings.json", "vocabulary.model", "best.safetensors"):
        for path in sorted(run.rglob(file)) * 4:
            with holding(path, damaged(path.read_bytes(), random)):
                score(run)


@pytest.mark.parametrize("name", NAMES)
def test_a_run_with_an_odd_setting(name):
    run, random = unpacked(name), Random(name)
    keys = [
        ("settings", key) for key in json.loads((run / "settings.json").read_bytes())["settings"]
    ]
    for table, key in [*keys, (None, "format_version"), (None, "model"), (None, "class")]:
        with holding(run / "settings.json", edited(run, table, key, random.choice([..., *ODD]))):
            score(run)


@pytest.mark.parametrize("seed", range(12))
def test_a_run_with_damaged_resume_state(seed):
    state = unpacked("hmm" if seed % 2 else "rationale") / "resume.pt"
    with holding(state, damaged(state.read_bytes(), Random(seed))):
        resume(state.parent)


@pytest.mark.parametrize(
    ("table", "key", "value"),
    [
        (None, "parts", None),
        (None, "frozen", 3),
        (None, "frozen", ["x"]),
        ("training", "seed", True),
        ("training", "train", 0.5),
        ("training", "valid", None),
        ("training", "documents", [1]),
        ("training", "encoding", 3),
    ],
)
def test_a_saved_value_of_the_wrong_type_is_refused(table, key, value):
    run = unpacked("rationale")
    (run / "settings.json").write_bytes(edited(run, table, key, value))
    with pytest.raises(UserError):
        resume(run)


def links_in_both_formats(random):
    """Whether each link is sure, and the text of its two files."""
    sure = {Link(*random.choices(range(4), k=3)): random.random() < 0.7 for _ in range(8)}
    sure[Link(3, 0, 0)] = True
    pharaoh, naacl = [""] * 4, []
    for (n, i, j), is_sure in sure.items():
        confidence = random.choice(["", "1", "0.25", ".5", "1e-05"])
        mark = random.choice("-" if is_sure else "?pP")
        pharaoh[n] += f"{i}{mark}{j}{confidence and ':'}{confidence} "
        mark = random.choice(["S", "s", ""] if is_sure else "Pp")
        naacl.append(f"{n + 1:04} {i}\t{j} {mark} {confidence}" + random.choice(["", "\n\xa0"]))
    return sure, ["\n".join(pharaoh), random.choice(["", "\xa0\n"]) + "\n".join(naacl)]


def test_links_are_read_back_from_either_format():
    for seed in range(100):
        sure, texts = links_in_both_formats(Random(seed))
        for base, text in enumerate(texts):
            Path("links").write_bytes(text.encode())
            found = read_links("links")
            assert holds_links("links")
            assert (found.sentences, found.usual_base, found.possible) == (4, base, {*sure})
            assert found.sure == {link for link in sure if sure[link]}


def test_damaged_links():
    random = Random(0)
    for _ in range(300):
        text = random.choice(links_in_both_formats(random)[1])
        at = random.randrange(len(text))
        typed = (text[:at] + random.choice(SCRAPS) + text[at + random.randrange(3) :]).encode()
        Path("links").write_bytes(random.choice([typed, damaged(text.encode(), random)]))
        with suppress(UserError):
            found = read_links("links")
            assert holds_links("links") or not found.possible
            assert all(0 <= link.sentence < found.sentences for link in found.possible)
            assert 0 <= pyromt.aer("links", "links")["aer"] <= 100


@pytest.mark.parametrize(
    "own", ["0-0 1-1", None, (0, 0), [(0, 1, 2)], [("0", "0")], [(0.5, 0)], [(-1, 0)]]
)
def test_listed_links_that_are_not_pairs_of_positions_are_refused(own):
    with pytest.raises(UserError, match="Sentence 2 .* pairs of positions"):
        pyromt.aer([[(0, 0)], own], [[(0, 0)], []])
