"""Forward-backward for the alignment HMM of Vogel et al. (1996), in time linear in the grid.

A state is a position from 1 to M, or 0 before the first link. A word from NULL keeps the state.
Jumps of up to REACH positions have a bucket each; the two outer buckets pick uniformly among the
positions further left or right. Buckets that would leave the sentence are drawn again.
"""

import numba
import numpy as np
from numpy.typing import NDArray

REACH = 6
NEAR = 2 * REACH + 1
BUCKETS = NEAR + 2
LEFT, RIGHT = NEAR, NEAR + 1

Floats = NDArray[np.float32]
Ints = NDArray[np.int32]
# Sums may be reordered, but NaN must still show.
kernel = numba.njit(
    cache=True, nogil=True, fastmath={"reassoc", "contract", "nsz", "arcp"}, error_model="numpy"
)


@kernel
def forward_backward(
    emissions: Floats, jumps: Floats, rows: Ints, lengths: Ints, null: float, counts: Floats
) -> NDArray[np.float64]:
    """Turns `emissions` [B, N, 1 + M], NULL first, into posteriors. Returns log-likelihoods.

    State p jumps by `jumps[rows[b, p]]`, and its expected jumps are added to that row of `counts`,
    unless that is empty.
    """
    log_probs, stay = np.zeros(len(rows)), np.float32(null)
    for b in range(len(rows)):
        states, words = lengths[0, b] + 1, lengths[1, b]
        moves, redrawn = transitions(jumps, rows[b, :states], null)
        own = np.zeros((words, moves.shape[1]), np.float32)
        for j in range(words):
            for q in range(states):
                own[j, q] = emissions[b, j, q]
        alphas, linked, totals = _forward(own, moves, states, stay)
        taken = _backward(own, moves, states, stay, alphas, linked, totals, len(counts) > 0)
        for j in range(words):
            log_probs[b] += np.log(totals[j])
            for q in range(states):
                emissions[b, j, q] = linked[j, q]
        for p in range(states if len(counts) else 0):
            leaving = np.float32(0)
            for k in range(BUCKETS):
                leaving += taken[k, p] * moves[k, p]
            for k in range(BUCKETS):
                counts[rows[b, p], k] += taken[k, p] * moves[k, p] + leaving * redrawn[k, p]
    return log_probs


@kernel
def transitions(jumps: Floats, rows: Ints, null: float) -> tuple[Floats, Floats]:
    """[BUCKETS, states]: the chance of each position in a bucket, and of redrawing a bucket.

    Empty states fill the last vector register, or each loop would end in slow scalar steps.
    """
    states = len(rows)
    moves = np.zeros((BUCKETS, (states + 7) // 8 * 8), np.float32)
    redrawn = np.zeros_like(moves)
    for p in range(states):
        allowed = np.float32(0)
        for k in range(BUCKETS):
            inside = np.float32(_positions(k, p, states) > 0)
            moves[k, p], redrawn[k, p] = (
                jumps[rows[p], k] * inside,
                jumps[rows[p], k] * (1 - inside),
            )
            allowed += moves[k, p]
        scale = np.float32(1) / allowed
        for k in range(BUCKETS):
            moves[k, p] *= np.float32(1 - null) * scale
            redrawn[k, p] *= scale
        for k in (LEFT, RIGHT):
            moves[k, p] /= max(1, _positions(k, p, states))
    return moves, redrawn


@kernel
def _positions(bucket: int, state: int, states: int) -> int:
    if bucket < NEAR:
        return 1 if 1 <= state + bucket - REACH < states else 0
    return state - REACH - 1 if bucket == LEFT else states - 1 - state - REACH


@kernel
def _forward(
    emissions: Floats, moves: Floats, states: int, null: np.float32
) -> tuple[Floats, Floats, Floats]:
    """Scaled alphas with margins of REACH, their parts that came by a link, and the scales."""
    words, width = emissions.shape
    alphas = np.zeros((words + 1, width + 2 * REACH), np.float32)
    linked, totals = np.empty_like(emissions), np.empty(words, np.float32)
    from_left, from_right = np.zeros(width, np.float32), np.zeros(width, np.float32)
    into = np.zeros((NEAR, width), np.float32)
    for k in range(NEAR):
        for q in range(max(0, REACH - k), min(states, states + REACH - k)):
            into[k, np.uint64(q)] = moves[NEAR - 1 - k, np.uint64(q + k - REACH)]
    alphas[0, REACH] = 1
    for j in range(words):
        rightwards = leftwards = np.float32(0)
        for p in range(states - REACH - 1):
            rightwards += alphas[j, REACH + p] * moves[RIGHT, p]
            from_left[p + REACH + 1] = rightwards
            back = np.uint64(states - 1 - p)
            leftwards += alphas[j, back + np.uint64(REACH)] * moves[LEFT, back]
            from_right[back - np.uint64(REACH + 1)] = leftwards
        from_right[0] = 0
        total = stay = null * emissions[j, 0]
        for q in range(width):
            arriving = from_left[q] + from_right[q]
            for k in range(NEAR):
                arriving += alphas[j, q + k] * into[k, q]
            linked[j, q] = arriving * emissions[j, q]
            total += linked[j, q]
        totals[j], scale = total, np.float32(1) / total
        for q in range(width):
            alphas[j + 1, REACH + q] = (linked[j, q] + stay * alphas[j, REACH + q]) * scale
    return alphas, linked, totals


@kernel
def _backward(
    emissions: Floats,
    moves: Floats,
    states: int,
    null: np.float32,
    alphas: Floats,
    linked: Floats,
    totals: Floats,
    counting: bool,
) -> Floats:
    """Turns `linked` into posteriors. If `counting`, gives d log p / d move for each move."""
    words, width = emissions.shape
    beta, taken = np.ones(width, np.float32), np.zeros((BUCKETS, width), np.float32)
    ahead = np.zeros(width + 2 * REACH, np.float32)
    left, right = np.zeros(width, np.float32), np.zeros(width, np.float32)
    for step in range(words):
        j = np.uint64(words - 1 - step)
        scale = np.float32(1) / totals[j]
        stay, unlinked = null * emissions[j, 0] * scale, np.float32(0)
        for q in range(width):
            unlinked += alphas[j, REACH + q] * beta[q]
            linked[j, q] *= beta[q] * scale
            ahead[REACH + q] = beta[q] * emissions[j, q] * scale
        linked[j, 0], ahead[REACH] = stay * unlinked, 0
        to_left = to_right = np.float32(0)
        for q in range(states - REACH - 1):
            to_left += ahead[REACH + q]
            left[q + REACH + 1] = to_left
            back = np.uint64(states - 1 - q)
            to_right += ahead[back + np.uint64(REACH)]
            right[back - np.uint64(REACH + 1)] = to_right
        for p in range(width):
            onward = stay * beta[p] + moves[LEFT, p] * left[p] + moves[RIGHT, p] * right[p]
            for k in range(NEAR):
                onward += moves[k, p] * ahead[p + k]
            beta[p] = onward
        if not counting:
            continue
        for k in range(NEAR):
            for p in range(width):
                taken[k, p] += alphas[j, REACH + p] * ahead[p + k]
        for p in range(width):
            taken[LEFT, p] += alphas[j, REACH + p] * left[p]
            taken[RIGHT, p] += alphas[j, REACH + p] * right[p]
    return taken


@kernel
def uniform(emissions: Floats, lengths: Ints, null: float) -> NDArray[np.float64]:
    """`forward_backward` for IBM-1, where every position is equally likely."""
    log_probs = np.zeros(len(emissions))
    for b in range(len(emissions)):
        states = lengths[0, b] + 1
        each = (1 - null) / (states - 1)
        for j in range(lengths[1, b]):
            emissions[b, j, 0] *= null / each
            total = np.float32(0)
            for q in range(states):
                total += emissions[b, j, q]
            for q in range(states):
                emissions[b, j, q] *= np.float32(1) / total
            log_probs[b] += np.log(total * each)
    return log_probs


def matrix(jumps: Floats, rows: Ints, null: float) -> Floats:
    """p(next link | state) in full, as [1 + M, 1 + M] with NULL first."""
    states = np.arange(len(rows))
    distance = states - states[:, None]
    buckets = np.select([distance < -REACH, distance > REACH], [LEFT, RIGHT], distance + REACH)
    moves = transitions(jumps, rows, null)[0][buckets, states[:, None]]
    moves[:, 0] = null
    return moves
