"""What every pair among some sentences has in common: n-grams, or aligned chunks.

Sentences come as `symbols` end to end, where sentence s is symbols[ends[s]:ends[s + 1]].
"""

from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic
from numpy.typing import NDArray

Ints = NDArray[np.int64]

_COLUMNS_AT_ONCE = 2**15
kernel = numba.njit(cache=True, nogil=True)


@kernel
def shared_ngrams(symbols: Ints, ends: Ints, orders: int) -> NDArray[np.int32]:
    """Clipped matches [orders, S, S]. The diagonal holds each sentence's own count.

    min(a, b) is the number of k with a >= k and b >= k. So each (n-gram, k) gets a bit, and a
    pair's matches are the bits that both have.
    """
    count = len(ends) - 1
    matches, grams = np.zeros((orders, count, count), np.int32), np.zeros_like(symbols)
    for order in range(orders):
        _lengthen(grams, symbols, ends, order)
        columns, total = _shared_columns(grams, ends, order)
        for first in range(0, total, _COLUMNS_AT_ONCE):
            width = min(_COLUMNS_AT_ONCE, total - first)
            _add_common_bits(_bits(columns, ends, first, width), matches[order])
        for s in range(count):
            matches[order, s, s] = max(0, ends[s + 1] - ends[s] - order)
    return matches


@kernel
def aligned_chunks(symbols: Ints, ends: Ints, rows: Ints, columns: Ints) -> NDArray[np.int32]:
    """How many contiguous chunks align each row with each column, taking the longest first."""
    chunks = np.zeros((len(rows), len(columns)), np.int32)
    for i, s in enumerate(rows):
        for j, t in enumerate(columns):
            one = symbols[ends[s] : ends[s + 1]].copy()
            other = symbols[ends[t] : ends[t + 1]].copy()
            longest = min(len(one), len(other))
            while longest:
                longest, found = _strike_runs(one, other, longest)
                chunks[i, j] += found
    return chunks


@kernel
def _strike_runs(one: Ints, other: Ints, length: int) -> tuple[int, int]:
    """Strikes out common runs of this length. Gives the longest run seen below it, and how many."""
    shorter = found = 0
    for a in range(len(one)):
        for b in range(len(other)):
            run, room = 0, min(length, len(one) - a, len(other) - b)
            while run < room and one[a + run] == other[b + run]:
                run += 1
            if run == length:
                one[a : a + run], other[b : b + run] = -1, -2
                found += 1
            else:
                shorter = max(shorter, run)
    return shorter, found


@kernel
def _lengthen(grams: Ints, symbols: Ints, ends: Ints, order: int) -> None:
    """Renames the n-gram at each position as the one that is a symbol longer, by first position."""
    bits = 1 + int(np.log2(2 * len(symbols) + 1))
    slots, keys = np.full(1 << bits, -1, np.int32), np.empty_like(symbols)
    for s in range(len(ends) - 1):
        for at in range(ends[s], ends[s + 1] - order):
            key = keys[at] = grams[at] << 32 | symbols[at + order]
            slot = (key * 0x5851F42D4C957F2D >> (64 - bits)) & (len(slots) - 1)
            while slots[slot] >= 0 and keys[slots[slot]] != key:
                slot = (slot + 1) & (len(slots) - 1)
            if slots[slot] < 0:
                slots[slot] = at
            grams[at] = slots[slot]


@kernel
def _shared_columns(grams: Ints, ends: Ints, order: int) -> tuple[Ints, int]:
    """Each position's column, or -1 if no other sentence has as many of its n-gram."""
    # The k-th use of an n-gram is named by the first position that was one, and `after` names
    # the next use.
    after, seen_in, latest = np.full((3, len(grams)), -1)
    columns, total = np.full(len(grams), -1), 0
    for s in range(len(ends) - 1):
        for at in range(ends[s], ends[s + 1] - order):
            use = gram = grams[at]
            if seen_in[gram] == s:
                if after[latest[gram]] < 0:
                    after[latest[gram]] = at
                use = after[latest[gram]]
            seen_in[gram], latest[gram] = s, use
            if use != at:
                if columns[use] < 0:
                    columns[use], total = total, total + 1
                columns[at] = columns[use]
    return columns, total


@kernel
def _bits(columns: Ints, ends: Ints, first: int, width: int) -> Ints:
    bits = np.zeros((len(ends) - 1, (width + 63) // 64), np.int64)
    for s in range(len(bits)):
        for at in range(ends[s], ends[s + 1]):
            column = columns[at] - first
            if 0 <= column < width:
                bits[s, column >> 6] |= 1 << (column & 63)
    return bits


@kernel
def _add_common_bits(bits: Ints, matches: NDArray[np.int32]) -> None:
    for s in range(len(bits)):
        for t in range(s):
            common = 0
            for word in range(bits.shape[1]):
                common += _ones(bits[s, word] & bits[t, word])  # type: ignore
            matches[s, t] = matches[t, s] = matches[s, t] + common


@intrinsic
def _ones(_: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])
