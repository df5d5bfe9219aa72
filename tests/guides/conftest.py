import pytest
import torch

from pyromt.data.symbols import PAD
from pyromt.nn.layout import Layout
from pyromt.nn.transformer import Encoding


@pytest.fixture
def text():
    """Random states for sentences of these lengths: as an encoding, and one by one."""

    def encode(*lengths):
        layout = Layout.of(torch.where(torch.arange(6) < torch.tensor(lengths)[:, None], 4, PAD))
        rows = torch.randn(sum(lengths), 8).double().requires_grad_()
        return Encoding(rows, layout), rows.split(lengths)

    return encode
