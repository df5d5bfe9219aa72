import copy
import gzip
import json
import random
from collections import Counter

import pytest

from pyromt import UserError, read_contrastive
from pyromt.data.contrastive import Item
from pyromt.metrics.contrast import accuracies

SOURCE = ["A hat.", "It is red."]
HE, SHE = ["Un chapeau.", "Il est rouge."], ["Un chapeau.", "Elle est rouge."]
RIGHT, WRONG = (tuple(zip(SOURCE, target, strict=True)) for target in (HE, SHE))
ANAPHORA = {
    "1": {
        "src": SOURCE,
        "trg": [
            {"correct": HE, "incorrect": SHE, "type": "m.sg"},
            {"incorrect": HE, "semi-correct": SHE, "type": "f.sg"},
        ],
    }
}
CHOICE = {
    "1": {"type": "repet", "examples": [{"src": SOURCE, "trg": {"correct": HE, "incorrect": SHE}}]}
}
JOINED = {"src": " _eos ".join(SOURCE), "dst": [" _eos ".join(each) for each in (SHE, HE, SHE)]}
CONSISTENCY = [JOINED | {"true_ind": 1, "ctx_dist": 1}]
IN_TURN = {
    "set.c1.context.src": ["A hat.", "A hat.", "", ""],
    "set.c1.context.trg": ["Un chapeau.", "Un chapeau.", "", ""],
    "set.current.src": ["It is red."] * 4,
    "set.current.trg": [HE[1], SHE[1], SHE[1], HE[1]],
}


@pytest.fixture
def read(tmp_path):
    def read(content):
        (file := tmp_path / "set.json").write_text(json.dumps(content))
        return read_contrastive(file)

    return read


def write(folder, sides):
    for name, lines in sides.items():
        text = "".join(f"{line}\r\n" for line in lines)
        (folder / f"{name}.gz").write_bytes(gzip.compress(text.encode()))
    return [folder / f"{name}.gz" for name in sides]


def test_discevalmt_has_two_layouts(read):
    assert read(ANAPHORA) == [
        Item((RIGHT, WRONG), ("correct", "m.sg")),
        Item((WRONG, RIGHT), ("semi-correct", "f.sg")),
    ]
    assert read(CHOICE) == [Item((RIGHT, WRONG), ("repet",))]


def test_a_consistency_items_right_translation_comes_first(read):
    assert read(CONSISTENCY) == [Item((RIGHT, WRONG, WRONG), ("distance_1",))]


def test_pronouns_come_as_four_files_or_their_folder_and_may_lack_context(tmp_path):
    files, expected = write(tmp_path, IN_TURN), [Item((RIGHT, WRONG)), Item((WRONG[1:], RIGHT[1:]))]
    assert read_contrastive(*files) == read_contrastive(tmp_path) == expected
    with pytest.raises(UserError, match="line 1: the next line should have the same source"):
        read_contrastive(*files[:2], files[3], files[2])
    files[0].unlink()
    with pytest.raises(UserError, match=r"one file for each of \*context.src"):
        read_contrastive(tmp_path)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (JOINED, "It has no 'true_ind'"),
        (JOINED | {"true_ind": -1}, "true_ind is -1"),
        (JOINED | {"true_ind": 3}, "true_ind is 3"),
        (JOINED | {"true_ind": 0, "src": "A hat."}, "The source has 1 sentence"),
        ({"src": "a", "dst": ["b"], "true_ind": 0}, "An item needs"),
    ],
)
def test_a_faulty_item_is_named(read, entry, message):
    with pytest.raises(UserError, match=f"set.json, item 2: {message}"):
        read([*CONSISTENCY, entry])


def test_a_tie_is_wrong_and_each_group_has_its_interval():
    items = [Item((), ("near",))] * 2 + [Item((), ("far",))] * 2
    found = accuracies(items, [[-1, -2], [-1, -3, -2], [-1, -1], [-2, -3, -1]])
    assert [found[f"accuracy{group}"] for group in ("", ".near", ".far")] == [50, 100, 0]
    assert found["items.far"] == 2
    assert found["interval.near"] == [round(100 * 2 / (2 + 1.96**2), 1), 100]


def spoiled(content, generator):
    """With one value, at any depth, removed or replaced."""
    parent = content = copy.deepcopy(content)
    while True:
        key = generator.choice([*parent] if isinstance(parent, dict) else range(len(parent)))
        if not isinstance(parent[key], dict | list) or generator.random() < 0.2:
            break
        parent = parent[key]
    parent[key] = generator.choice([None, -1, 1.0, True, "", "x", "\ud800", " _eos ", [], [[]], {}])
    if generator.random() < 0.2:
        del parent[key]
    return content


def test_any_set_gives_items_or_a_message(read, tmp_path):
    generator, outcomes = random.Random(0), Counter()
    for _ in range(400):
        layout = generator.choice([ANAPHORA, CHOICE, CONSISTENCY, IN_TURN])
        try:
            if layout is IN_TURN:
                sides = {name: [*lines] for name, lines in layout.items()}
                lines, place = generator.choice([*sides.values()]), generator.randrange(4)
                lines[place : place + 1] = generator.choice([[], [""], ["x"], ["\0"], ["x", "y"]])
                items = read_contrastive(*write(tmp_path, sides))
            else:
                items = read(spoiled(layout, generator))
        except UserError as error:
            outcomes["refused"] += 1
            assert str(tmp_path) in str(error)
            continue
        outcomes["read"] += 1
        for cases, groups in items:
            assert len(cases) > 1 and all(all(case[-1]) for case in cases)
            assert all(type(text) is str for case in cases for pair in case for text in pair)
            assert all(type(group) is str for group in groups)
    assert min(outcomes["read"], outcomes["refused"]) > 20
