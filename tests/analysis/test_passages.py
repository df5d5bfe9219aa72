import io

import numpy as np

from pyromt.analysis.passages import attention_map


def test_rows_are_the_sentences_and_their_text_stays_text():
    shares = np.array([[0.9, 0.1], [0.4, 0.6]])
    figure = attention_map(shares, [r"From $\x to <b>$5^", "word " * 500])
    figure.savefig(io.BytesIO(), dpi=30)  # as mathematics, the first would raise
    axes = figure.axes[0]
    first, second = (label.get_text() for label in axes.get_yticklabels())
    assert first == r"From $\x to <b>$5^  1" and len(second) < 60
    assert np.array_equal(axes.images[0].get_array(), shares)


def test_a_notebook_can_show_it_without_pyplot():
    assert attention_map(np.eye(2), ["One.", "Two."])._repr_png_().startswith(b"\x89PNG")
