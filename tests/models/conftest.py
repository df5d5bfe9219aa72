import pytest

import pyromt
from pyromt import Corpus, Examples, Treebank
from pyromt.train.options import Training

# Every prior with every guide that fits it. The two systems share that code, so each takes half.
PAIRINGS = [
    ("sentence_vae", {"prior": "mog", "feed": "state"}),
    ("sentence_vae", {"prior": "bernoulli", "weak": "both"}),
    ("sentence_vae", {"guide": "mixture", "guide_components": 2}),
    (
        "sentence_vae",
        {"prior": "vamp", "components": 3, "guide": "mixture", "estimator": "sampled"},
    ),
    ("aevnmt", {"prior": "vamp", "components": 3, "guide_reads": "pair"}),
    ("aevnmt", {"prior": "hardkuma", "feed": "inputs", "ibm1_weight": 0.1}),
    ("aevnmt", {"prior": "mog", "guide": "mixture", "estimator": "sampled", "architecture": "rnn"}),
    ("rnng", {"guide": "rnng"}),
    ("sentence_vae", {"prior": "bernoulli", "estimator": "sparsemap", "dimensions": 8}),
    ("aevnmt", {"prior": "bernoulli", "estimator": "topk", "support": 3, "feed": "inputs"}),
    ("aevnmt", {"guide": "mixture", "estimator": "sparsemax"}),
    ("bitvector", {"estimator": "topk", "support": 4}),
    ("bitvector", {"estimator": "sparsemap"}),
    ("rnng", {"estimator": "topk", "support": 3}),
    ("rationale", {"gates": "bernoulli", "dependent": True, "transitions": 0.2}),
    ("rationale", {"prior": "beta-bernoulli"}),
    ("doc_concat", {"mode": "2to1"}),
    ("doc_topic", {"use": "cache", "cached": 10}),
]
NARROW = {"grammar_width": 32, "topics": 4}
CASES = [(name, {}) for name in sorted(pyromt.catalogue())]
CASES += [pytest.param(case, marks=pytest.mark.slow) for case in PAIRINGS]


@pytest.fixture(params=CASES, ids=lambda case: "-".join(map(str, [case[0], *case[1].values()])))
def case(request):
    """Every file in models/, and the pairings above."""
    return request.param


@pytest.fixture
def name(case):
    return case[0]


@pytest.fixture
def small(small, request):
    own = request.getfixturevalue("case")[1] if "case" in request.fixturenames else {}
    shape = {"width": small["width"]} if "architecture" in own else small
    own = own | NARROW if "usable" in request.fixturenames else own
    return shape | own


@pytest.fixture
def files(files, tree_files, labelled_files, request):
    """As many as the system trains on."""
    sides = (
        pyromt.find(request.getfixturevalue("name")).sides
        if "name" in request.fixturenames
        else "xy"
    )
    if sides == ("TREES",):
        return tree_files
    if sides == ("LABELLED",):
        return labelled_files
    return {split: paths[: len(sides)] for split, paths in files.items()}


@pytest.fixture
def usable(name):
    """Keeps the options that mean something to this system."""
    system = pyromt.find(name)
    known = (system.Settings.names() | Training.names()) - {*system.unused_options}
    return lambda options: {key: value for key, value in options.items() if key in known}


@pytest.fixture
def corpus(corpus, documents, request):
    """In the vocabulary that the system needs."""
    if "name" in request.fixturenames:
        system = pyromt.find(request.getfixturevalue("name"))
        if system.sides == ("TREES",):
            return Treebank(Treebank.demo("test").trees[:200])
        if system.sides == ("LABELLED",):
            return Examples.demo("test").encode(500)
        if system.reads_documents:
            return documents
        if not isinstance(corpus.vocabulary, system.Vocabulary):
            return system.prepare(Corpus(*corpus.sides))
        if len(system.sides) == 1:
            return Corpus(corpus.sides[0]).encode(corpus.vocabulary)
    return corpus


@pytest.fixture
def build(name, corpus, small, usable):
    def build(**settings):
        system = pyromt.find(name)(corpus.vocabulary, **usable(small | settings))
        system.study(corpus)
        return system

    return build
