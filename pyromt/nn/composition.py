"""One vector for a finished constituent, from its label and its children."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from pyromt.data.encoded import Encoded
from pyromt.errors import UserError
from pyromt.nn.tape import Tape, indices


class Composition(nn.Module):
    """Two LSTMs read the label and then the children, in opposite orders (Dyer et al. 2016)."""

    reads_state = False

    def __init__(self, width: int) -> None:
        super().__init__()
        if width < 2:
            raise UserError("An RNNG needs a width of 2 or more, to share between two directions.")
        self.rightwards = nn.LSTM(width, width // 2)
        self.leftwards = nn.LSTM(width, width - width // 2)

    def forward(self, items: Tape, members: Encoded, state: Callable[[], Tensor]) -> Tensor:
        """`members` are each constituent's cells, the largest first. `state` is the parser's."""
        (_, right), (_, left) = self._read(items, members)
        return torch.cat([right, left], 1)

    def _read(self, items: Tape, members: Encoded) -> list[tuple[Tensor, Tensor]]:
        """Each direction's packed states, and its last ones. No padding is ever computed."""
        real = np.arange(members.lengths[0])[:, None] < members.lengths
        (time, row), sizes = real.nonzero(), torch.from_numpy(real.sum(1))
        found = []
        for lstm, place in (
            (self.rightwards, time),
            (self.leftwards, -time % members.lengths[row]),
        ):
            inputs = items.read(members.ids[members.starts[row] + place])
            states, (last, _) = lstm(PackedSequence(inputs, sizes))
            found.append((states.data, last[0]))
        return found


class GatedAttention(Composition):
    """g label + (1 - g) m, where m attends over the children's states (Kuncoro et al. 2017)."""

    reads_state = True

    def __init__(self, width: int, state: int) -> None:
        super().__init__(width)
        self.query = nn.Linear(state + width, width, bias=False)
        self.gate = nn.Linear(2 * width, width)

    def forward(self, items: Tape, members: Encoded, state: Callable[[], Tensor]) -> Tensor:
        (right, _), (left, _) = self._read(items, members)
        lengths, time = members.lengths[:, None], np.arange(1, members.lengths[0])
        real, row = time < lengths, np.arange(len(lengths))[:, None]
        offsets = np.concatenate([[0, len(row)], len(row) + real.sum(0).cumsum()])
        children = torch.cat(
            [
                states[indices(offsets[when * real] + row, states)]
                for states, when in ((right, time), (left, lengths - time))
            ],
            -1,
        )
        label = items.read(members.ids[members.starts])
        scores = (children * self.query(torch.cat([state(), label], 1))[:, None]).sum(-1)
        weights = scores.where(indices(real, scores), -torch.inf).softmax(1)
        mean = (weights[..., None] * children).sum(1)
        return mean.lerp(label, self.gate(torch.cat([label, mean], 1)).sigmoid())
