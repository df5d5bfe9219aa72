import logging

import pyro
import pytest
import torch

from pyromt import Corpus, Documents, Examples
from pyromt.data.demo import sentences
from pyromt.messages import log


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(autouse=True)
def fresh_state():
    pyro.clear_param_store()
    pyro.set_rng_seed(0)


@pytest.fixture
def messages(caplog):
    """What the library logs, as `messages.text`."""
    log.addHandler(caplog.handler)
    with caplog.at_level(logging.INFO, log.name):
        yield caplog
    log.removeHandler(caplog.handler)


@pytest.fixture(scope="session")
def small():
    """Settings for a network that trains in a moment."""
    return {"layers": 1, "width": 32, "feed_forward": 64, "heads": 2}


@pytest.fixture(scope="session")
def corpus():
    """500 synthetic pairs. Shared, so leave it as it is."""
    return Corpus.demo("test").encode(500)


@pytest.fixture(scope="session")
def documents():
    """40 synthetic documents. Shared, so leave them as they are."""
    return Documents.demo("valid").encode(500)


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """`train` and `valid` options for `fit`: 200 and 8 synthetic pairs."""
    folder, pairs = tmp_path_factory.mktemp("text"), sentences("test")
    options = {}
    for split, part in {"train": pairs[:200], "valid": pairs[200:208]}.items():
        options[split] = [str(folder / f"{split}.{language}") for language in ("en", "de")]
        (folder / f"{split}.en").write_bytes("".join(f"{p.english}\n" for p in part).encode())
        (folder / f"{split}.de").write_bytes("".join(f"{p.german}\n" for p in part).encode())
    return options


@pytest.fixture(scope="session")
def tree_files(tmp_path_factory):
    """The same for a parser: the trees of their English."""
    folder, trees = tmp_path_factory.mktemp("trees"), [pair.tree for pair in sentences("test")]
    (folder / "train").write_text("\n".join(trees[:200]))
    (folder / "valid").write_text("\n".join(trees[200:208]))
    return {split: [str(folder / split)] for split in ("train", "valid")}


@pytest.fixture(scope="session")
def labelled_files(tmp_path_factory):
    """The same for a classifier."""
    folder, (texts, labels) = tmp_path_factory.mktemp("labelled"), Examples.demo("test").sides
    lines = [f"{label}\t{text}" for text, label in zip(texts, labels, strict=True)]
    (folder / "train").write_text("\n".join(lines[:200]))
    (folder / "valid").write_text("\n".join(lines[200:208]))
    return {split: [str(folder / split)] for split in ("train", "valid")}
