"""Generators too weak to do without z: they see no earlier words (Aziz et al. 2020)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pyromt.nn.layers import Embedding, LayerNorm
from pyromt.nn.layout import Layout
from pyromt.nn.output import bag_of_words
from pyromt.nn.sharing import cast
from pyromt.nn.softmax import word_log_probs

_WIDTH = 64
_POSITIONS = 64  # later ones share a vector, and the LSTM tells them apart


class WeakGenerator(nn.Module):
    """A bag of words: one softmax for all the positions of a sentence."""

    def __init__(self, vocabulary: int, dimensions: int) -> None:
        super().__init__()
        self.embedding, self.norm = Embedding(vocabulary, _WIDTH), LayerNorm(_WIDTH)
        self.code = nn.Linear(dimensions, _WIDTH)
        self.code.weight.detach().mul_(0.1)
        self.blank = nn.Parameter(self.code.bias.detach().clone())

    def forward(self, z: Tensor, ids: Tensor) -> Tensor:
        """log p(sentence | z) [..., B]."""
        log_probs = bag_of_words(self.embedding, self.states(self.code(z), 1)[..., 0, :])
        words = log_probs.gather(-1, ids.expand(*log_probs.shape[:-1], -1))
        return words.where(Layout.of(ids).mask, 0).sum(-1)

    def without_latent(self, ids: Tensor) -> Tensor:
        """log p(sentence) [B], from one learned code that stands in for every z."""
        length = ids.shape[1]
        log_probs = bag_of_words(self.embedding, self.states(self.blank[None], length)[0])
        words = log_probs.expand(length, -1).gather(1, ids.T).T
        return words.where(Layout.of(ids).mask, 0).sum(-1)

    def states(self, codes: Tensor, length: int) -> Tensor:
        """[..., T or 1, D]."""
        return self.norm(codes.tanh())[..., None, :]


class NonAutoregressive(WeakGenerator):
    """A softmax for each position, from an LSTM that reads z and the position."""

    def __init__(self, vocabulary: int, dimensions: int) -> None:
        super().__init__(vocabulary, dimensions)
        self.positions = nn.Parameter(torch.randn(_POSITIONS, _WIDTH) / 8)
        self.lstm = nn.LSTM(_WIDTH, _WIDTH, batch_first=True)

    def forward(self, z: Tensor, ids: Tensor) -> Tensor:
        if z.dim() > 2:
            return torch.stack([self(draw, ids) for draw in z])
        layout, dtype = Layout.of(ids), self.embedding.dtype
        states = layout.pack(self.states(self.code(z), ids.shape[1])).to(dtype)
        words = word_log_probs(states, cast(self.embedding.table, dtype), layout.pack(ids))
        return (layout.unpack(words) * layout.mask).sum(-1)

    def states(self, codes: Tensor, length: int) -> Tensor:
        positions = torch.arange(length, device=codes.device).clamp(max=_POSITIONS - 1)
        return self.norm(self.lstm(codes[:, None] + F.embedding(positions, self.positions))[0])


class LexicalGenerator(nn.Module):
    """IBM model 1, where source word i opens a gate on z: g_i = softmax(f(z * gate(x_i, z)))."""

    def __init__(self, vocabulary: int, dimensions: int) -> None:
        super().__init__()
        self.word_gates = nn.Embedding(vocabulary, dimensions)
        self.latent_gates = nn.Linear(dimensions, dimensions)
        self.hidden = nn.Sequential(nn.Linear(dimensions, _WIDTH), nn.Tanh(), LayerNorm(_WIDTH))
        self.embedding = Embedding(vocabulary, _WIDTH)

    def forward(self, z: Tensor, source: Tensor, target: Tensor) -> Tensor:
        """sum_j log mean_i g_i[y_j], as [..., B]."""
        tables, real = self.tables(z, source), Layout.of(source).mask
        pairs = tables.gather(-1, target[:, None].expand(*tables.shape[:-1], -1))
        words = pairs.masked_fill(~real[..., None], -torch.inf).logsumexp(-2)
        words = words - real.sum(1, keepdim=True).to(words.dtype).log()
        return words.where(Layout.of(target).mask, 0).sum(-1)

    def tables(self, z: Tensor, source: Tensor) -> Tensor:
        """log g_i, as [..., B, T, V]."""
        gates = (self.word_gates(source) + self.latent_gates(z)[..., None, :]).sigmoid()
        return bag_of_words(self.embedding, self.hidden(z[..., None, :] * gates))
