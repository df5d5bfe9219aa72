"""The events in lines of pieces: each piece, or each different ordered pair within some reach."""

from collections.abc import Iterator

import numba
import numpy as np

from pyromt.data.encoded import Encoded

_EVENTS_AT_ONCE = 2**22


def events(text: Encoded, pieces: int, reach: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields the line and the key of each event, a chunk at a time. EOS takes no part.

    With `reach` 0 a key is a piece. Otherwise it is first * pieces + second, once a line, so that
    a line which loops over a likely phrase gains nothing by it.
    """
    last_seen_in = np.zeros(pieces**2 if reach else 0, np.int32)
    most = text.lengths * np.minimum(text.lengths, max(reach, 1))
    borders = np.flatnonzero(np.diff(most.cumsum() // _EVENTS_AT_ONCE)) + 1
    for rows in np.split(np.arange(len(most)), borders):
        found = np.empty((2, most[rows].sum()), np.int32)
        count = _fill(found, text.ids, text.starts, text.lengths, rows, pieces, reach, last_seen_in)
        yield found[0, :count], found[1, :count]


@numba.njit(cache=True)
def _fill(
    found: np.ndarray,
    ids: np.ndarray,
    starts: np.ndarray,
    lengths: np.ndarray,
    rows: np.ndarray,
    pieces: int,
    reach: int,
    last_seen_in: np.ndarray,
) -> int:
    count = 0
    for row in rows:
        end = starts[row] + lengths[row] - 1
        for first in range(starts[row], end):
            if reach == 0:
                found[0, count], found[1, count] = row, ids[first]
                count += 1
            for second in range(first + 1, min(first + 1 + reach, end)):
                key = ids[first] * pieces + ids[second]
                if last_seen_in[key] <= row:
                    last_seen_in[key] = row + 1
                    found[0, count], found[1, count] = row, key
                    count += 1
    return count
