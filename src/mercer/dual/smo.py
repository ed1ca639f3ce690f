"""Sequential minimal optimisation on a tile in memory, with LIBSVM's second-order choice of the pair."""

import numpy as np

from mercer import simd
from mercer.dual.optimality import LEVEL, can_fall, can_rise, group_of
from mercer.jit import inlined

_BARRED = -1e30  # added to a score in place of a branch; finite, so that it can carry a tag
GRADIENT, DIAGONAL, RISE, FALL, N_LINES = 0, 1, 2, 4, 6  # lines of the scratch array; two each for the groups


@inlined
def _set_bars(lines: np.ndarray, k: int, beta: float, bound: float, per_sign: bool) -> None:
    group = group_of(bound, per_sign)
    lines[RISE + group, k] = 0.0 if can_rise(beta, bound) else _BARRED
    lines[FALL + group, k] = 0.0 if can_fall(beta, bound) else _BARRED


@inlined
def smo_steps(
    tile: np.ndarray,
    residual: np.ndarray,
    beta: np.ndarray,
    bound: np.ndarray,
    per_sign: bool,
    marks: np.ndarray,
    tol: float,
    limit: int,
    least_curvature: float,
    lines: np.ndarray,
) -> int:
    """Move up to ``limit`` pairs, or until the gap is below ``tol``. Return the number moved."""
    size, stride, span, lanes = len(beta), tile.shape[1], lines.shape[1], simd.lanes(tile)
    for k in range(span):
        lines[GRADIENT, k] = lines[DIAGONAL, k] = 0
        for line in range(RISE, N_LINES):
            lines[line, k] = _BARRED
    for k in range(size):
        # Measured from the level, the residuals that matter are small and keep their digits.
        lines[GRADIENT, k] = residual[k] - marks[group_of(bound[k], per_sign), LEVEL]
        lines[DIAGONAL, k] = tile[k, k]
        _set_bars(lines, k, beta[k], bound[k], per_sign)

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
        _set_bars(lines, i, beta[i], bound[i], per_sign)
        _set_bars(lines, j, beta[j], bound[j], per_sign)
        steps, idle = steps + 1, 0

    for k in range(size):
        residual[k] = lines[GRADIENT, k] + marks[group_of(bound[k], per_sign), LEVEL]
    return steps
