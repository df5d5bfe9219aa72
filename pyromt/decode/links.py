"""From link probabilities to links. Grids are [B, M source words, N target words]."""

from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from pyromt.decode.options import Method

Grid = NDArray[np.float32]
Chosen = NDArray[np.bool_]


class Posteriors(NamedTuple):
    """All are 0 at padding."""

    links: Grid
    forward: Grid | None = None
    """Of the one source word that each target word has. What a column lacks of 1 is NULL's."""
    reverse: Grid | None = None
    """Likewise for each source word, by rows."""

    def behind(self, method: Method) -> Grid:
        """The probabilities to show beside a method's links."""
        grid = {"forward": self.forward, "reverse": self.reverse}.get(method)
        return self.links if grid is None else grid

    def choose(self, method: Method, threshold: float) -> Chosen:
        if method == "threshold":
            return self.links > threshold
        if method in ("forward", "reverse"):
            return _likeliest(self.behind(method), axis=1 if method == "forward" else 2)
        combine = {"intersection": np.logical_and, "union": np.logical_or}.get(method, grow)
        return combine(self.choose("forward", threshold), self.choose("reverse", threshold))


def _likeliest(grid: Grid, axis: int) -> Chosen:
    best, chosen = grid.argmax(axis, keepdims=True), np.zeros(grid.shape, np.bool_)
    beats_null = np.take_along_axis(grid, best, axis) > 1 - grid.sum(axis, keepdims=True)
    np.put_along_axis(chosen, best, beats_null, axis)
    return chosen


@numba.njit(cache=True, nogil=True)
def grow(forward: Chosen, reverse: Chosen) -> Chosen:
    """grow-diag-final-and (Koehn et al. 2005)."""
    chosen = forward & reverse
    for pair, links in enumerate(chosen):
        source_linked, target_linked = links.sum(1) > 0, links.sum(0) > 0
        candidates = np.argwhere(forward[pair] ^ reverse[pair])
        growing = True
        while growing:
            growing = False
            for i, j in candidates:
                touches = links[max(0, i - 1) : i + 2, max(0, j - 1) : j + 2].any()
                if touches and not (source_linked[i] and target_linked[j]):
                    links[i, j] = source_linked[i] = target_linked[j] = growing = True
        for direction in (forward[pair], reverse[pair]):
            for i, j in candidates:
                if direction[i, j] and not (source_linked[i] or target_linked[j]):
                    links[i, j] = source_linked[i] = target_linked[j] = True
    return chosen
