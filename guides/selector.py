"""Gates over a text's words, from a BiLSTM (Lei et al. 2016; Bastings et al. 2019)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pyromt.distributions import HardKuma
from pyromt.distributions.latents import Bit
from pyromt.distributions.selection import GateMemory, Selection
from pyromt.nn.layers import Dropout
from pyromt.nn.recurrent import BiLSTM


class Selector(nn.Module):
    def __init__(
        self, width: int, dropout: float, binary: bool, dependent: bool, share: float
    ) -> None:
        """It starts by reading `share` of the words, so that no constraint slams the gates."""
        super().__init__()
        self.reader, self.dropout = BiLSTM(width, width), Dropout(dropout)
        self.head = nn.Linear(2 * width, 2)
        self.head.bias.detach().copy_(_outputs_for(share, binary))
        self.family = _bit if binary else _hard_kuma
        self.memory = GateMemory() if dependent else None

    def forward(self, words: Tensor, real: Tensor) -> Selection:
        outputs = self.head(self.dropout(self.reader(self.dropout(words), real)))
        return Selection(self.family, outputs, real, self.memory)


def chance_of_reading(gates: Bit | HardKuma) -> Tensor:
    """1 - P(z = 0)."""
    return gates.mean if isinstance(gates, Bit) else -torch.expm1(gates.log_masses()[0])


def _outputs_for(share: float, binary: bool) -> Tensor:
    if binary:
        return torch.tensor([share, 1 - share]).clamp(min=1e-3).log()
    a = 0.2  # a HardKuma gate is open with probability (1 - (1 / 12)^a)^b
    b = math.log(min(max(share, 1e-3), 0.999)) / math.log1p(-(12**-a))
    return torch.tensor([a, b]).expm1().log()


def _bit(outputs: Tensor) -> Bit:
    return Bit(logits=outputs[..., 0] - outputs[..., 1])


def _hard_kuma(outputs: Tensor) -> HardKuma:
    a, b = F.softplus(outputs).clamp(1e-6, 100).unbind(-1)
    return HardKuma(a, b)
