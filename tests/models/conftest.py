import pytest

import pyromt


@pytest.fixture(params=sorted(pyromt.catalogue()))
def name(request):
    """Every file in models/."""
    return request.param


@pytest.fixture
def build(name, corpus, small):
    return lambda **settings: pyromt.find(name)(corpus.vocabulary, **small | settings)
