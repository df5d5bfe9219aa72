import pytest

import pyromt
from pyromt import Corpus
from pyromt.train.options import Training


@pytest.fixture(params=sorted(pyromt.catalogue()))
def name(request):
    """Every file in models/."""
    return request.param


@pytest.fixture
def usable(name):
    """Keeps the options that mean something to this system."""
    system = pyromt.find(name)
    known = (system.Settings.names() | Training.names()) - {*system.unused_options}
    return lambda options: {key: value for key, value in options.items() if key in known}


@pytest.fixture
def corpus(corpus, request):
    """In the vocabulary that the system needs."""
    if "name" in request.fixturenames:
        system = pyromt.find(request.getfixturevalue("name"))
        if not isinstance(corpus.vocabulary, system.Vocabulary):
            return system.prepare(Corpus(*corpus.sides))
    return corpus


@pytest.fixture
def build(name, corpus, small, usable):
    return lambda **settings: pyromt.find(name)(corpus.vocabulary, **usable(small | settings))
