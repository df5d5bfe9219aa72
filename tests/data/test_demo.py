"""The synthetic corpus is good German, and the truth that it states about itself holds."""

import os
import re
import subprocess
import sys
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path
from random import Random

import pytest

from pyromt.data import demo
from pyromt.data.demo.grammar import Grammar, noun_phrase
from pyromt.data.demo.lexicon import TOPICS, nouns
from pyromt.data.demo.phrases import render

SPLITS = ("train", "valid", "test")


@pytest.fixture(scope="module")
def train():
    return demo.sentences("train")


@pytest.fixture(scope="module")
def documents():
    return demo.documents("train")


@pytest.fixture(scope="module")
def sections(documents):
    return [section for document in documents for section in document.sections]


@pytest.fixture(scope="module")
def pairs(train, sections):
    return train + [pair for section in sections for pair in section.pairs]


@pytest.fixture(scope="module")
def narrow():
    """With one thing and one place, short sentences all occur, and most of them repeatedly."""
    grammar = Grammar(Random(0), nouns("hat: der Hut"), nouns("lake: der See"))
    return [render(grammar.sentence(), "Sie") for _ in range(10_000)]


def linked_words(pair):
    english, german = pair.english.split(), pair.german.split()
    return {(english[i], german[j]) for i, j in pair.links}


@pytest.mark.parametrize(
    ("determiner", "noun", "case", "english", "german"),
    [
        ("the", "dog: der Hund", "nominative", "The old dog", "Der alte Hund"),
        ("the", "dog: der Hund", "accusative", "The old dog", "Den alten Hund"),
        ("a", "dog: der Hund", "nominative", "An old dog", "Ein alter Hund"),
        ("a", "bed: das Bett", "accusative", "An old bed", "Ein altes Bett"),
        ("my", "cow: die Kuh", "dative", "My old cow", "Meiner alten Kuh"),
        ("your", "bed: das Bett", "dative", "Your old bed", "Deinem alten Bett"),
    ],
)
def test_noun_phrases_agree(determiner, noun, case, english, german):
    pair = render(noun_phrase(determiner, ("old", "alt"), nouns(noun)[0], case), "du")
    assert (pair.english, pair.german) == (english, german)


@pytest.mark.parametrize(
    ("english", "du", "sie"),
    [
        ("You take the hat .", "Du nimmst den Hut .", "Sie nehmen den Hut ."),
        ("I get a hat .", "Ich kriege einen Hut .", "Ich erhalte einen Hut ."),
        ("You must go to the lake .", "Du musst zum See gehen .", "Sie müssen zum See gehen ."),
        ("Please help me .", "Hilf mir bitte .", "Helfen Sie mir bitte ."),
        ("Do you wait near the lake ?", "Wartest du beim See ?", "Warten Sie beim See ?"),
        ("Now you go to the lake .", "Jetzt gehst du zum See .", "Jetzt gehen Sie zum See ."),
        ("Hello , I ask you .", "Hallo , ich frage dich .", "Guten Tag , ich frage Sie ."),
    ],
)
def test_sentences_match_hand_translations(narrow, english, du, sie):
    renderings = {pair.english: pair.renderings for pair in narrow}
    assert renderings[english] == {"du": du, "Sie": sie}


def test_the_finite_verb_ends_a_subordinate_clause(train):
    reports = [pair for pair in train if "that I can" in pair.english]
    assert reports
    assert all(re.search(r" , dass ich .+en kann \.$", pair.german) for pair in reports)


def test_english_and_register_determine_the_german(narrow):
    english = {pair.english for pair in narrow}
    assert len(english) < 0.8 * len(narrow)
    assert len({(pair.english, *pair.renderings.values()) for pair in narrow}) == len(english)


def test_the_corpus_does_not_depend_on_the_hash_seed():
    # The package is imported on its own, which spares two slow imports of torch.
    program = "import demo; print(ascii((demo.sentences('test'), demo.documents('valid'))))"
    expected = ascii((demo.sentences("test"), demo.documents("valid")))
    folder = str(Path(demo.__file__).parents[1])
    command = [sys.executable, "-c", f"import sys; sys.path.append({folder!r}); {program}"]
    for seed in ("1", "2"):
        environment = {**os.environ, "PYTHONHASHSEED": seed}
        assert subprocess.check_output(command, env=environment, text=True).strip() == expected


def test_splits_are_disjoint_and_of_the_stated_size():
    splits = [{pair.english for pair in demo.sentences(split)} for split in SPLITS]
    assert [len(split) for split in splits] == [8000, 300, 500]
    assert len(set().union(*splits)) == 8800
    assert [len(demo.documents(split)) for split in SPLITS] == [600, 40, 80]


@pytest.mark.parametrize("generate", [demo.sentences, demo.documents])
def test_an_unknown_split_names_the_choices(generate):
    with pytest.raises(ValueError, match="train, valid or test"):
        generate("dev")


@pytest.mark.parametrize("language", ["english", "german"])
def test_a_small_vocabulary_covers_the_held_out_sentences(train, language):
    def vocabulary(pairs):
        return {word for pair in pairs for word in getattr(pair, language).split()}

    assert 140 <= len(vocabulary(train)) <= 280
    assert vocabulary(demo.sentences("valid") + demo.sentences("test")) <= vocabulary(train)


def test_only_words_without_a_counterpart_are_unlinked(pairs):
    for pair in pairs:
        for side, text in enumerate((pair.english, pair.german)):
            words, linked = text.split(), {link[side] for link in pair.links}
            assert linked <= set(range(len(words)))
            unlinked = {word for i, word in enumerate(words) if i not in linked}
            assert unlinked <= {"Do", "Does", ",", "Sie"}


def test_links_follow_reordering(narrow):
    pair = next(pair for pair in narrow if pair.english == "You must go to the lake .")
    assert pair.links == {(0, 0), (1, 1), (2, 4), (3, 2), (4, 2), (5, 3), (6, 5)}


def test_a_compound_is_linked_to_both_english_words(train):
    links = {link for pair in train for link in linked_words(pair)}
    assert {english for english, german in links if german == "Weinglas"} == {"wine", "glass"}


def test_trees_are_balanced_and_their_leaves_are_the_english(pairs):
    for pair in pairs:
        assert re.findall(r"\([^ ()]+ ([^ ()]+)\)", pair.tree) == pair.english.split()
        assert pair.tree.count("(") == pair.tree.count(")")
        assert all(4 <= len(text.split()) <= 14 for text in (pair.english, pair.german))


def test_a_tree_matches_one_drawn_by_hand(narrow):
    pair = next(pair for pair in narrow if pair.english == "You must go to the lake .")
    assert pair.tree == (
        "(S (NP (PRP You)) (VP (MD must) (VP (VB go) (PP (TO to) (NP (DT the) (NN lake))))) (. .))"
    )


@pytest.mark.parametrize(
    ("german", "register"),
    [
        ("Kauf bitte das Buch .", "du"),
        ("Tschüss, bis morgen!", "du"),
        ("Wie geht es Ihnen?", "Sie"),
        ("Leider ist sie sehr alt .", None),  # lower case: she or it
        ("Der Sieger kommt durch .", None),  # markers inside other words
        ("Hallo , ich frage Sie .", None),  # both registers
        ("Sie kaufst das Buch .", None),
        ("", None),
    ],
)
def test_register_of_any_text(german, register):
    assert demo.register_of(german) == register


def test_register_of_every_generated_sentence(pairs):
    for pair in pairs:
        assert pair.german == pair.renderings[pair.register]
        shows = pair.renderings["du"] != pair.renderings["Sie"]
        for register, german in pair.renderings.items():
            assert demo.register_of(german) == (register if shows else None)


def test_most_sentences_show_their_register(train):
    shown = sum(demo.register_of(pair.german) is not None for pair in train)
    assert shown / len(train) == pytest.approx(0.7, abs=0.04)


def test_no_english_word_predicts_the_register(train):
    coins = defaultdict(list)
    for pair in train:
        for word in set(pair.english.split()):
            coins[word].append(1 if pair.register == "du" else -1)
    assert all(abs(sum(flips)) < 4 * len(flips) ** 0.5 for flips in coins.values())


def test_a_document_keeps_one_register(documents):
    for document in documents:
        used = {pair.register for section in document.sections for pair in section.pairs}
        assert used == {document.register}
    assert 250 < sum(document.register == "du" for document in documents) < 350


def test_it_takes_the_gender_of_the_only_noun_before(train, sections):
    gender_of = {"den": "er", "einen": "er", "die": "sie", "eine": "sie", "das": "es", "ein": "es"}
    assert not any("it" in pair.english.split() or pair.pronoun for pair in train)
    for section in sections:
        assert section.pairs[0].pronoun is None
        for previous, pair in pairwise(section.pairs):
            assert ("it" in pair.english.split()) == (pair.pronoun is not None)
            if pair.pronoun:
                assert ("it", pair.pronoun) in linked_words(pair)
                _, _, determiner, *rest = previous.german.split()
                assert sum(word.istitle() for word in rest) == 1
                assert gender_of[re.sub("^(mein|dein|Ihr)", "ein", determiner)] == pair.pronoun


def test_no_word_of_its_own_sentence_predicts_the_pronoun(sections):
    counts = defaultdict(Counter)
    for pair in (pair for section in sections for pair in section.pairs if pair.pronoun):
        for word in pair.english.split():
            counts[word][pair.pronoun] += 1
    assert counts["it"].total() > 2000
    for count in counts.values():
        total = count.total()
        for pronoun in ("er", "sie", "es"):
            assert abs(count[pronoun] - total / 3) < 4 * (total * 2 / 9) ** 0.5


def test_the_topic_decides_an_ambiguous_noun(train, sections):
    assert {section.topic for section in sections} == set(TOPICS)
    senses = {
        (section.topic, german)
        for section in sections
        for pair in section.pairs
        for english, german in linked_words(pair)
        if english == "bank"
    }
    assert senses == {("town", "Bank"), ("country", "Ufer")}
    assert not any("bank" in pair.english.split() for pair in train)
