import pytest
import torch
from torch.testing import assert_close

from pyromt.data.symbols import PAD
from pyromt.nn.layout import Layout


@pytest.mark.parametrize("sentences", [3, 150], ids=["exact", "with filler rows"])
def test_packing_equals_indexing_in_value_and_gradient(sentences):
    mask = torch.arange(5) < torch.randint(1, 6, (sentences, 1))
    layout = Layout.of(torch.where(mask, 7, PAD))
    grid = torch.randn(sentences, 5, 2).double().requires_grad_()
    rows = layout.pack(grid)
    assert_close(rows[: layout.tokens], grid[mask])
    assert layout.positions[: layout.tokens].tolist() == mask.nonzero()[:, 1].tolist()
    assert layout.sentences[: layout.tokens].tolist() == mask.nonzero()[:, 0].tolist()

    # A shared weight would pick up any gradient that leaked into the filler rows.
    weight, upstream = torch.randn(2, 2).double().requires_grad_(), torch.randn_like(grid[mask])
    ours, plain = layout.unpack((rows @ weight).tanh())[mask], (grid[mask] @ weight).tanh()
    assert_close(ours, plain)
    assert_close(*(torch.autograd.grad(x, (grid, weight), upstream) for x in (ours, plain)))


def test_a_layout_follows_an_edit_in_place():
    ids = torch.tensor([[4, 5, 3]])
    Layout.of(ids)
    ids[0, 2] = PAD
    assert Layout.of(ids).tokens == 2
