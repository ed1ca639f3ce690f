"""Sequential minimal optimisation on a tile in memory, with LIBSVM's second-order choice of the pair."""

import numpy as np

from mercer._machine import simd
from mercer._machine.jit import inlined
from mercer.dual.optimality import BETA, BOUND, LEVEL, can_fall, can_rise, group_of

# The working lines, in the tile's precision; RISE and FALL have one for each group.
GRADIENT, DIAGONAL, RISE, FALL, EARLIER_GRADIENT, MOVE, N_LINES = 0, 1, 2, 4, 6, 7, 8
EARLIER_BETA = 0  # with BETA and BOUND, the lines that are always float64


@inlined
def _barred(lines: np.ndarray) -> float:
    """Added to a score in place of a branch. It is finite, so that it can carry a tag, and beyond any residual."""
    return -1e37 if simd.lanes(lines) * 4 == simd.VECTOR_BYTES else -1e307


@inlined
def working_lines(tile: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The two arrays of lines for a tile, padded to whole vectors with variables that cannot move."""
    span = (len(tile) + simd.lanes(tile) - 1) // simd.lanes(tile) * simd.lanes(tile)
    lines, variables = simd.aligned_zeros(N_LINES, span, tile), simd.aligned_zeros(3, span, np.empty(0))
    for line in range(RISE, FALL + 2):
        for k in range(span):
            lines[line, k] = _barred(lines)
    for k in range(len(tile)):
        lines[DIAGONAL, k] = tile[k, k]
    return lines, variables


@inlined
def set_bars(lines: np.ndarray, k: int, beta: float, bound: float, per_sign: bool) -> None:
    group, place = group_of(bound, per_sign), np.uintp(k)
    lines[np.uintp(RISE + group), place] = 0.0 if can_rise(beta, bound) else _barred(lines)
    lines[np.uintp(FALL + group), place] = 0.0 if can_fall(beta, bound) else _barred(lines)


@inlined
def load_gradient(
    lines: np.ndarray, residual: np.ndarray, beta: np.ndarray, bound: np.ndarray, per_sign: bool, marks: np.ndarray
) -> None:
    """Measured from the level, the residuals that matter are small and keep their digits."""
    for k in range(len(beta)):
        gradient = residual[k] - (marks[1, LEVEL] if group_of(bound[k], per_sign) else marks[0, LEVEL])
        lines[EARLIER_GRADIENT, k] += gradient - lines[GRADIENT, k]
        lines[GRADIENT, k] = gradient
        set_bars(lines, k, beta[k], bound[k], per_sign)


@inlined
def store_gradient(
    lines: np.ndarray, residual: np.ndarray, bound: np.ndarray, per_sign: bool, marks: np.ndarray
) -> None:
    for k in range(len(residual)):
        residual[k] = lines[GRADIENT, k] + (marks[1, LEVEL] if group_of(bound[k], per_sign) else marks[0, LEVEL])


@inlined
def _move_pair(lines: np.ndarray, variables: np.ndarray, per_sign: bool, i: int, j: int, wanted: float) -> float:
    """Raise βᵢ and lower βⱼ by ``wanted``, or as far as the bounds allow. Return the step."""
    betas, bounds = BETA * lines.shape[1], BOUND * lines.shape[1]
    rising, falling = simd.item(variables, betas + i), simd.item(variables, betas + j)
    ceiling, floor = max(simd.item(variables, bounds + i), 0.0), min(simd.item(variables, bounds + j), 0.0)
    step = min(wanted, ceiling - rising, falling - floor)
    # Land on a bound exactly, or a crumb would stay behind as a support vector.
    reach = step * (1 + 1e-14)
    rising = ceiling if reach >= ceiling - rising else rising + step
    falling = floor if reach >= falling - floor else falling - step
    variables[BETA, np.uintp(i)], variables[BETA, np.uintp(j)] = rising, falling
    set_bars(lines, i, rising, simd.item(variables, bounds + i), per_sign)
    set_bars(lines, j, falling, simd.item(variables, bounds + j), per_sign)
    return step


@inlined
def smo_steps(
    tile: np.ndarray,
    lines: np.ndarray,
    variables: np.ndarray,
    per_sign: bool,
    tol: float,
    limit: int,
    least_curvature: float,
) -> int:
    """Move up to ``limit`` pairs, or until the gap is below ``tol``. Return the number moved.

    One pass applies the last step, finds the best partner for the leading riser, and picks the next leader.
    That one is a step out of date when its turn comes, which costs less than a second pass would.
    """
    last, stride, span, lanes, real = len(tile) - 1, tile.shape[1], lines.shape[1], simd.lanes(tile), lines.dtype.type
    steps = idle = group = lead = i = j = 0
    step = 0.0
    while steps < limit:
        own_group, group = group, group ^ per_sign
        bar = simd.item(lines, (RISE + own_group) * span + lead)
        pending = (simd.item(tile, j * stride + lead) - simd.item(tile, i * stride + lead)) * real(step)
        top, own = simd.item(lines, lead) + pending + bar, simd.item(lines, DIAGONAL * span + lead)
        if not steps + idle:  # the first pass only finds a leader
            top = real(_barred(lines))
        elif not idle:  # once it has moved, this leader is a poor choice for the next
            lines[np.uintp(RISE + own_group), np.uintp(lead)] = _barred(lines)
        leader, partner, widest = simd.spread(tile, -np.inf), simd.spread(tile, 0), simd.spread(tile, 0)
        for k in range(0, span, lanes):
            change = simd.load(tile, j * stride + k) - simd.load(tile, i * stride + k)
            gradient = simd.fma(change, step, simd.load(lines, k))
            simd.store(lines, k, gradient)
            leader = simd.maximum(simd.tagged(gradient + simd.load(lines, (RISE + group) * span + k), k), leader)
            slope = simd.maximum(simd.load(lines, (FALL + own_group) * span + k) + (top - gradient), 0)
            widest = simd.maximum(slope, widest)
            curvature = simd.fma(simd.load(tile, lead * stride + k), -2, simd.load(lines, DIAGONAL * span + k) + own)
            partner = simd.maximum(simd.tagged(slope * slope / simd.maximum(curvature, least_curvature), k), partner)
        lines[np.uintp(RISE + own_group), np.uintp(lead)] = bar
        i, j, lead = lead, min(simd.tag_of(simd.largest(partner)), last), min(simd.tag_of(simd.largest(leader)), last)
        rate = top - simd.item(lines, j) + simd.item(lines, (FALL + own_group) * span + j)
        if simd.largest(widest) < tol or not rate > 0 or i == j:
            # Only a leader that was picked with no step pending, and no rival barred, speaks for its group.
            idle, step = idle + 1, 0.0
            if idle > 2 + per_sign:
                return steps
            continue
        bend = np.float64(own) + simd.item(lines, DIAGONAL * span + j) - 2.0 * simd.item(tile, i * stride + j)
        step = _move_pair(lines, variables, per_sign, i, j, rate / max(bend, least_curvature))
        steps, idle = steps + 1, 0
    for k in range(0, span, lanes):
        change = simd.load(tile, j * stride + k) - simd.load(tile, i * stride + k)
        simd.store(lines, k, simd.fma(change, step, simd.load(lines, k)))
    return steps
