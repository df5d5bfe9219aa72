import gzip
import json
import random
from pathlib import Path

import pytest

import pyromt

LINKS = "0-0 1-2 2-1 3-3\n\n0-1\n"
GOLD = "0-0 1?2 2-2\n1-0\n0-1 1p1\n"
NAACL = "0001 1 1 S\n0001 2 3 P\n0001 3 3 s 0.9\n0001 4 0 S\n2 2 1\n\n3\t1\t2\tS\n3 2 2 P\n"
# 5 links; 2 are among the 4 sure ones, and 3 among the possible ones.
EXPECTED = pytest.approx({"aer": 100 * (1 - 5 / 9), "precision": 60, "recall": 50})


@pytest.fixture
def aer(command):
    def run(links, gold, *flags):
        Path("links").write_bytes(links.encode())
        Path("gold").write_bytes(gold.encode())
        return command("aer", "links", "gold", "--json", *flags)

    return run


def scores(result):
    return json.loads(*result.lines)


def shuffled(seed, base=0, step=1):
    generator = random.Random(seed)
    orders = (generator.sample(range(8), 8) for _ in range(5))
    pairs = ([(i + base, j + base)[::step] for i, j in enumerate(order)] for order in orders)
    return "".join(" ".join(f"{i}-{j}" for i, j in line) + "\n" for line in pairs)


@pytest.mark.parametrize(
    "gold", [GOLD, NAACL, "\ufeff" + GOLD.replace("\n", " \r\n"), GOLD.replace("0-0", "0-0  0?0")]
)
def test_each_way_of_writing_the_gold_gives_the_counts_by_hand(aer, gold):
    assert scores(aer(LINKS, gold)) == EXPECTED


def test_python_gzip_and_stdin_agree(aer, command):
    aer(LINKS, GOLD)
    Path("gold.gz").write_bytes(gzip.compress(NAACL.encode()))
    assert pyromt.aer("links", "gold.gz") == EXPECTED
    assert command("aer", "-", "gold", stdin=LINKS).lines[0].split() == ["aer", "44.444"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("layout", "flags"),
    [
        ({"base": 1}, ["--gold-base 1"]),
        ({"step": -1}, ["--gold-order swapped"]),
        ({"base": 1, "step": -1}, ["--gold-base 1", "--gold-order swapped"]),
    ],
)
def test_gold_in_another_layout_is_refused_with_the_flags_that_mend_it(aer, seed, layout, flags):
    links, gold = shuffled(seed), shuffled(seed, **layout)
    assert all(flag in aer(links, gold).refusal for flag in flags)
    assert scores(aer(links, gold, *" ".join(flags).split()))["aer"] == 0


def test_gold_from_1_is_noticed_even_with_no_links_to_compare(aer):
    assert "--gold-base 1" in aer("\n" * 5, shuffled(0, base=1)).refusal


def test_flags_overrule_the_check(aer):
    assert scores(aer(shuffled(0), shuffled(0, step=-1), "--gold-order", "same"))["aer"] > 50


def test_files_that_both_count_from_1_need_no_flag(aer):
    assert scores(aer(shuffled(0, base=1), shuffled(0, base=1)))["aer"] == 0


def test_a_null_link_does_not_hide_that_gold_counts_from_1(aer):
    gold = "0-3 " + shuffled(0, base=1)
    assert "--gold-base 1" in aer(shuffled(0), gold).refusal
    assert scores(aer(shuffled(0), gold, "--gold-base", "1"))["aer"] == 0


@pytest.mark.parametrize("base", [0, 1])
def test_naacl_gold_that_counts_as_the_links_do(aer, base):
    links = shuffled(0, base)
    lines = enumerate(links.splitlines(), 1)
    gold = "".join(f"{n} {ij.replace('-', ' ')} S\n" for n, line in lines for ij in line.split())
    assert "--gold-base 0" in aer(links, gold).refusal
    assert scores(aer(links, gold, "--gold-base", "0"))["aer"] == 0


@pytest.mark.parametrize(
    ("links", "gold", "flags", "message"),
    [
        (LINKS + "0-0\n", GOLD, [], "links has 4 sentences but gold has 3"),
        (LINKS, "999999999 1 1 S\n", [], "gold has 999,999,999"),
        (LINKS, "0-0\nHund-dog\n0-0\n", [], "gold, line 2: 'Hund-dog' is not a link"),
        (LINKS, "1 1 1 S\n0 1 1 S\n", [], "gold, line 2: expected a sentence number"),
        (LINKS, "0?0\n\n\n", [], "no sure link"),
        (GOLD, LINKS, [], "seems to be the gold"),
        (shuffled(0, base=1), shuffled(0), [], "links seems to count from 1"),
    ],
)
def test_refusals(aer, links, gold, flags, message):
    assert message in aer(links, gold, *flags).refusal
