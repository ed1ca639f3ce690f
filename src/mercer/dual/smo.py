"""Sequential minimal optimisation on a tile in memory, with LIBSVM's second-order choice of the pair."""

import numpy as np

from mercer import simd
from mercer.dual.optimality import LEVEL, can_fall, can_rise, group_of
from mercer.jit import inlined

_BARRED = -1e30  # added to a score in place of a branch; finite, so that it can carry a tag
# The working lines, in the tile's precision; RISE and FALL have one for each group.
GRADIENT, DIAGONAL, RISE, FALL, EARLIER_GRADIENT, MOVE, N_LINES = 0, 1, 2, 4, 6, 7, 8
BETA, BOUND, EARLIER_BETA, N_VARIABLE_LINES = 0, 1, 2, 3  # the lines that are always float64


@inlined
def working_lines(tile: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The two arrays of lines for a tile, padded to whole vectors with variables that cannot move."""
    span = (len(tile) + simd.lanes(tile) - 1) // simd.lanes(tile) * simd.lanes(tile)
    lines, variables = simd.aligned_zeros(N_LINES, span, tile), simd.aligned_zeros(N_VARIABLE_LINES, span, np.empty(0))
    for line in range(RISE, FALL + 2):
        for k in range(span):
            lines[line, k] = _BARRED
    for k in range(len(tile)):
        lines[DIAGONAL, k] = tile[k, k]
    return lines, variables


@inlined
def set_bars(lines: np.ndarray, k: int, beta: float, bound: float, per_sign: bool) -> None:
    group, place = group_of(bound, per_sign), np.uintp(k)
    lines[np.uintp(RISE + group), place] = 0.0 if can_rise(beta, bound) else _BARRED
    lines[np.uintp(FALL + group), place] = 0.0 if can_fall(beta, bound) else _BARRED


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
def smo_steps(
    tile: np.ndarray,
    lines: np.ndarray,
    beta: np.ndarray,
    bound: np.ndarray,
    per_sign: bool,
    tol: float,
    limit: int,
    least_curvature: float,
) -> int:
    """Move up to ``limit`` pairs, or until the gap is below ``tol``. Return the number moved."""
    size, stride, span, lanes = len(beta), tile.shape[1], lines.shape[1], simd.lanes(tile)
    steps = idle = group = i = j = 0
    step = 0.0
    while True:
        # Apply the last step, and find the most eager riser of the next group.
        group ^= per_sign
        best = simd.spread(tile, -np.inf)
        for k in range(0, span, lanes):
            change = simd.load(tile, j * stride + k) - simd.load(tile, i * stride + k)
            gradient = simd.fma(change, step, simd.load(lines, k))
            simd.store(lines, k, gradient)
            best = simd.maximum(simd.tagged(gradient + simd.load(lines, (RISE + group) * span + k), k), best)
        if steps == limit or idle > per_sign:
            break
        i = min(simd.tag_of(simd.largest(best)), size - 1)

        # Its partner is the faller that promises the largest fall of the objective.
        top = simd.item(lines, i) + simd.item(lines, (RISE + group) * span + i)
        own = simd.item(lines, DIAGONAL * span + i)
        best, widest = simd.spread(tile, 0), simd.spread(tile, 0)
        for k in range(0, span, lanes):
            slope = simd.maximum(simd.load(lines, (FALL + group) * span + k) + (top - simd.load(lines, k)), 0)
            widest = simd.maximum(slope, widest)
            curvature = simd.fma(simd.load(tile, i * stride + k), -2, simd.load(lines, DIAGONAL * span + k) + own)
            best = simd.maximum(simd.tagged(slope * slope / simd.maximum(curvature, least_curvature), k), best)
        j = min(simd.tag_of(simd.largest(best)), size - 1)
        rate = top - simd.item(lines, j) + simd.item(lines, (FALL + group) * span + j)
        if simd.largest(widest) < tol or not rate > 0:
            idle, step = idle + 1, 0.0
            continue

        ceiling, floor = max(bound[i], 0.0), min(bound[j], 0.0)
        bend = np.float64(own) + simd.item(lines, DIAGONAL * span + j) - 2.0 * simd.item(tile, i * stride + j)
        step = min(rate / max(bend, least_curvature), ceiling - beta[i], beta[j] - floor)
        # Land on a bound exactly, or a crumb would stay behind as a support vector.
        reach = step * (1 + 1e-14)
        beta[i] = ceiling if reach >= ceiling - beta[i] else beta[i] + step
        beta[j] = floor if reach >= beta[j] - floor else beta[j] - step
        set_bars(lines, i, beta[i], bound[i], per_sign)
        set_bars(lines, j, beta[j], bound[j], per_sign)
        steps, idle = steps + 1, 0
    return steps
