import pytest

from pyromt import UserError
from pyromt.analysis.samples import nearest


def test_the_nearest_line_is_by_words_and_the_first_of_equals():
    lines = ["", "the cats sits", "a dog sat", "the extraordinary sat", "the cat sat down"]
    found = nearest(["the cat sat", "the cat sat down", ""], lines)
    assert list(found) == [(lines[3], 1), (lines[4], 0), (lines[1], 3)]
    with pytest.raises(UserError, match="every line is blank"):
        list(nearest(["a"], [" "]))
