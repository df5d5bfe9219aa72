import gzip
import random
from xml.etree import ElementTree

import pytest

from pyromt import Tree, Treebank, UserError, read_trees
from pyromt.data.actions import REDUCE, actions_of, spans_of
from pyromt.data.symbols import FIRST_OUTPUT
from pyromt.data.tree_vocabulary import TreeVocabulary
from pyromt.data.trees import Bracket, tokens_of

DOGS = "(S (NP (NNS Dogs)) (VP (VBP bark)) (. .))"
CATS = "(S (VP (VB Feed) (NP (DT the) (NNS cats))))"


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "trees").write_bytes(content.encode())
        return [*map(str, read_trees(tmp_path / "trees"))]

    return read


@pytest.mark.parametrize(
    "layout",
    [
        "{}\n{}\n",
        "{}{}",
        "( {} )\n\n( {})",
        "(TOP {}) (ROOT\n{})",
        "\ufeff((ROOT {}))\r\n({})\r\n",
        "{}\n(())\n{}",
    ],
)
@pytest.mark.parametrize("space", [" ", "\n\t"])
def test_every_layout_gives_the_same_trees(read, layout, space):
    assert read(layout.format(DOGS, CATS).replace(" ", space)) == [DOGS, CATS]


def test_traces_the_nodes_they_empty_and_suffixes_go(read):
    raw = "( (S (NP-SBJ-1 (NP (-NONE- *))) (VP=2 (VB Feed) (NP-OBJ (DT the) (NNS cats)) (S (-NONE- *T*-1)))) )"  # noqa: E501
    assert read(raw) == [CATS]


@pytest.mark.parametrize("inside", ["(UH Hi)", "(NP (NN a)) (. .)"])
def test_a_top_stays_where_there_is_no_other_root(read, inside):
    assert read(f"(ROOT {inside})") == read(f"(TOP {inside})") == [f"(TOP {inside})"]


@pytest.mark.parametrize("top", ["( {})", "(ROOT {})", "{}"])
@pytest.mark.parametrize("fault", [("bark))", "bark)"), ("(. .)", "(. .))"), ("Dogs))", "Dogs)))")])
def test_unbalanced_brackets_name_the_trees_first_line(read, top, fault):
    broken = DOGS.replace(*fault).replace(" (VP", "\n (VP")
    with pytest.raises(UserError, match=r"line 2: .* closing bracket"):
        read("\n".join(top.format(tree) for tree in (CATS, broken, CATS, CATS)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Dogs bark.", "outside any tree"),
        ("(S (NP The dogs) (VP bark))", "any tag"),
        ("(A " * 10_000 + "a" + ")" * 10_000, "limit of 1,000"),
        ("\n\n", "no tree"),
    ],
    ids=range(4),
)
def test_refusals(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


def test_a_folder_is_read_in_order_without_its_notes(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/1.mrg.gz").write_bytes(gzip.compress(DOGS.encode()))
    for name, content in {"b.mrg": CATS, "README": "Notes", ".DS_Store": "\0"}.items():
        (tmp_path / name).write_text(content)
    assert [*map(str, read_trees(tmp_path))] == [DOGS, CATS]


def test_links_in_a_folder_are_followed_but_not_in_circles(tmp_path):
    for name, content in {"wsj/02/a.mrg": DOGS, "train/z.mrg": CATS}.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(content)
    (tmp_path / "train/02").symlink_to(tmp_path / "wsj/02")
    (tmp_path / "train/again").symlink_to(tmp_path / "train")
    assert [*map(str, read_trees(tmp_path / "train"))] == [DOGS, CATS]
    (tmp_path / "train/03").symlink_to(tmp_path / "wsj/03")
    with pytest.raises(UserError, match=r"Cannot read .*03"):
        read_trees(tmp_path / "train")


def test_a_string_may_have_windows_line_ends():
    assert str(Tree.of(DOGS.replace(" (", "\r\n("))) == DOGS


def test_a_top_with_a_suffix_is_a_top(read):
    assert read(f"(ROOT-1 {DOGS})") == [DOGS]


def test_any_word_is_written_so_that_it_reads_back_and_is_drawn_as_text():
    words = tokens_of("( :-) a\xa0b <script> x\fy 中 -NONE- TOP", 1)
    tree = Tree(words, ("XX",) * 8, (Bracket("S", 0, 8), Bracket("A&B", 2, 3)))
    assert Tree.of(str(tree)) == tree
    assert {"<script>", "A&B", "-LRB-"} < {*ElementTree.fromstring(tree._repr_svg_()).itertext()}


def random_tree(generator, depth=4):
    if not depth or generator.random() < 0.3:
        return f"({generator.choice('AB')} (XX {generator.choice('ab')}))"
    children = [random_tree(generator, depth - 1) for _ in range(generator.randint(1, 3))]
    return f"({generator.choice('AB')} {' '.join(children)})"


def test_a_damaged_file_gives_trees_that_read_back_or_a_refusal(tmp_path):
    generator, file, accepted = random.Random(0), tmp_path / "trees", 0
    texts = [
        *"()()  \n\r\t\f\0\xa0\ufeff\u0301-=",
        "",
        "()",
        "TOP",
        "ROOT-1",
        "-NONE-",
        "(-NONE- *)",
    ]
    pieces = [*(text.encode() for text in texts), b"\xff"]
    for _ in range(500):
        tops = generator.choices(["{}", "( {} )", "(ROOT {})\n"], k=generator.randint(1, 2))
        content = bytearray("".join(top.format(random_tree(generator, 2)) for top in tops).encode())
        for _ in range(generator.randint(1, 3)):
            at = generator.randint(0, len(content))
            content[at : at + generator.choice([0, 0, 1, 4])] = generator.choice(pieces)
        file.write_bytes(content)
        try:
            trees = read_trees(file)
        except UserError:
            continue
        accepted += 1
        vocabulary = TreeVocabulary.learn(trees, 10)
        for tree in trees:
            assert Tree.of(str(tree)) == tree, content
            assert vocabulary.tree(vocabulary.actions(tree), tree.words).brackets == tree.brackets
    assert 25 < accepted < 475


def test_trees_survive_a_round_trip_through_actions():
    generator = random.Random(0)
    trees = [Tree.of(random_tree(generator)) for _ in range(100)]
    vocabulary = TreeVocabulary.load(TreeVocabulary.learn(trees, 10).serialised)
    assert [vocabulary.tree(vocabulary.actions(tree)) for tree in trees] == trees
    assert not spans_of(actions_of([(0, 0, 1), (0, 1, 2)], [5, 6]))  # two roots


def test_unseen_words_have_a_class_and_features():
    trees = [f"(S (VBD {stem}ed) (NN dog))" for stem in "abcdefghijkl"]
    vocabulary = Treebank(trees).vocabulary
    dog, walked, emoji = vocabulary.encode_words([["dog", "walked", "🙂"]]).ids
    assert vocabulary.tree([-1, dog[0], walked[0], 1]).words == ("dog", "<unk:x:ed>")
    assert (walked != emoji).sum() == 3  # the class, and two endings


def test_a_class_reads_back_as_a_sample_spells_it():
    vocabulary = Treebank([f"(S (VBD {stem}ed) (NN dog))" for stem in "abcdefghijkl"]).vocabulary
    actions = [-1, *range(FIRST_OUTPUT, len(vocabulary)), REDUCE]
    assert vocabulary.actions(Tree.of(str(vocabulary.tree(actions)))) == actions


def test_text_does_not_change_the_vocabulary_and_unknown_labels_do_not_train(messages):
    vocabulary = Treebank([DOGS, DOGS]).vocabulary
    assert Treebank([DOGS, DOGS], ["Cats purr ."] * 5).vocabulary == vocabulary
    treebank = Treebank([DOGS, CATS]).encode(vocabulary)
    assert len(treebank) == 2  # as validation needs
    assert [*map(len, treebank.batches())] == [1] and "tree 2" in messages.text
