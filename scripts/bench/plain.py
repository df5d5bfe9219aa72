"""A translator as torch's own modules give it, for the GPU benchmark to stand beside."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pyromt import Batch
from pyromt.data.symbols import BOS, PAD
from pyromt.nn.transformer import Shape


class Plain(nn.Module):
    """Pre-norm and tied, with dropout only where pyromt has it, under autocast and fused AdamW."""

    def __init__(self, vocabulary: int, shape: Shape, device: str) -> None:
        super().__init__()
        layers, width, feed_forward, heads = shape
        self.words, self.positions = nn.Embedding(vocabulary, width), nn.Embedding(512, width)
        self.network = nn.Transformer(
            *(width, heads, layers, layers, feed_forward), batch_first=True, norm_first=True
        )
        for layer in (*self.network.encoder.layers, *self.network.decoder.layers):
            layer.dropout = nn.Identity()
        for module in self.modules():
            if isinstance(module, nn.MultiheadAttention):
                module.dropout = 0.0
        self.adam = torch.optim.AdamW(self.to(device).parameters(), 1e-3, fused=True)

    def step(self, batch: Batch) -> float:
        source, target = batch.pair
        later = torch.ones(2 * target.shape[1:], dtype=torch.bool, device=target.device).triu(1)
        with torch.autocast(source.device.type, torch.bfloat16):
            states = self.network(
                self._embed(source),
                self._embed(F.pad(target[:, :-1], (1, 0), value=BOS)),
                tgt_mask=later,
                tgt_is_causal=True,
                src_key_padding_mask=source == PAD,
                memory_key_padding_mask=source == PAD,
            )
            logits = F.linear(states, self.words.weight).flatten(0, 1)
            loss = F.cross_entropy(logits, target.flatten(), ignore_index=PAD, label_smoothing=0.1)
        loss.backward()
        nn.utils.clip_grad_norm_(self.parameters(), 1.0)
        self.adam.step()
        self.adam.zero_grad()
        return loss.item()

    def _embed(self, ids: Tensor) -> Tensor:
        return F.dropout(self.words(ids) + self.positions.weight[: ids.shape[1]], 0.1)
