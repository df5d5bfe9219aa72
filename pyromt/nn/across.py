"""Attention over a whole passage that knows how many sentences apart two words are."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pyromt.nn.passages import Pass
from pyromt.nn.sight import Sight, Spans


class AcrossSentences(nn.Module):
    """The logit is q_i . (k_j + K_r) / sqrt(d) and the value v_j + V_r, for a distance of r.

    Keys and values carry their sentence as a one-hot vector, and a query its logit for each
    sentence. Plain attention then does the work, and also gives each sentence's share of it.
    """

    def __init__(self, heads: int, width: int, window: int) -> None:
        super().__init__()
        self.heads, self.window = heads, window
        self.keys, self.values = (
            nn.Parameter(torch.randn(2 * window - 1, width // heads) / 8) for _ in range(2)
        )

    def forward(self, run: Pass, projected: Tensor) -> tuple[Tensor, Tensor]:
        """From packed queries, keys and values: the result, and shares [N, heads, window]."""
        text, places, window = run.text, run.context.places, self.window
        queries, keys, values = projected.unflatten(1, (3, self.heads, -1)).unbind(1)
        size, place = queries.shape[2], text.by_row(places)
        which = F.one_hot(place, window).to(keys.dtype)[:, None].expand(-1, self.heads, -1)
        distances = torch.arange(window, device=place.device) - place[:, None] + window - 1
        distances = distances[:, None].expand_as(which)
        logits = (queries @ self.keys.to(keys.dtype).T).gather(2, distances)
        queries = torch.cat([queries, logits], 2) * ((size + window) / size) ** 0.5
        pool = torch.stack([torch.cat([part, which], 2) for part in (keys, values)], 1)

        firsts = np.flatnonzero(places == 0)
        whole = Spans(text.spans.starts[firsts], np.add.reduceat(text.spans.lengths, firsts))
        found = Sight(whole, whole, self.heads, text.device)(queries.flatten(1), pool.flatten(1))
        mixed, shares = found.unflatten(1, (self.heads, -1)).split([size, window], 2)
        by_distance = shares.new_zeros(*shares.shape[:2], len(self.values)).scatter(
            2, distances, shares
        )
        return (mixed + by_distance @ self.values.to(keys.dtype)).flatten(1), shares
