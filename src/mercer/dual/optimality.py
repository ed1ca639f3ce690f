"""LIBSVM's optimality conditions, in terms of the residual r = target − Kβ. Group 1 is the negative
variables of a problem with a constraint per sign; all others are in group 0."""

import numpy as np

from mercer.jit import array_jit, inlined, jit

RESIDUAL, BETA, BOUND = 0, 1, 2  # the lines of an array of variables
TOP, BOTTOM, LEVEL = 0, 1, 2  # the marks of a group
_EXPONENT = 0x7FF << 52


@inlined
def can_rise(beta: float, bound: float) -> bool:
    return beta < max(bound, 0.0)


@inlined
def can_fall(beta: float, bound: float) -> bool:
    return beta > min(bound, 0.0)


@inlined
def group_of(bound: float, per_sign: bool) -> int:
    return int(per_sign & (bound < 0))


@jit(fastmath={"reassoc", "nnan", "nsz"})
def survey(residual: np.ndarray, beta: np.ndarray, bound: np.ndarray, per_sign: bool, marks: np.ndarray) -> tuple:
    """Return the KKT gap and the number of free variables, and fill ``marks[group]``.

    TOP is the largest residual that can rise, BOTTOM the smallest that can fall, and LEVEL the intercept:
    the mean over the free variables, or with none the middle of the allowed interval.
    The gap is infinite if a residual is not finite.
    """
    gap, n_free = 0.0, 0
    for group in range(1 + per_sign):
        top, bottom, total, count = -np.inf, np.inf, 0.0, 0
        for k in range(len(beta)):
            member = group_of(bound[k], per_sign) == group
            rises, falls = member & can_rise(beta[k], bound[k]), member & can_fall(beta[k], bound[k])
            value = residual[k]
            top = max(top, value if rises else -np.inf)
            bottom = min(bottom, value if falls else np.inf)
            total += value if rises & falls else 0.0
            count += rises & falls
        if count:
            level = total / count
        elif top > -np.inf and bottom < np.inf:
            level = (top + bottom) / 2
        else:
            level = top if top > -np.inf else bottom if bottom < np.inf else 0.0
        marks[group, TOP], marks[group, BOTTOM], marks[group, LEVEL] = top, bottom, level
        gap, n_free = max(gap, top - bottom), n_free + count
    # This function is compiled to assume no NaN, so it looks for that, and for infinity, in the bits.
    bits, overflowed = residual.view(np.int64), False
    for k in range(len(bits)):
        overflowed |= bits[k] & _EXPONENT == _EXPONENT
    return np.inf if overflowed else gap, n_free


@inlined
def clearance_of(residual: float, beta: float, bound: float, per_sign: bool, marks: np.ndarray) -> float:
    """How far a residual is from making its variable half of a violating pair; at most 0 if it is one."""
    first_top, first_bottom, second_top, second_bottom = (
        marks[0, TOP],
        marks[0, BOTTOM],
        marks[1, TOP],
        marks[1, BOTTOM],
    )
    top, bottom = (second_top, second_bottom) if group_of(bound, per_sign) else (first_top, first_bottom)
    return min(
        bottom - residual if can_rise(beta, bound) else np.inf, residual - top if can_fall(beta, bound) else np.inf
    )


@array_jit
def clearance(whole: np.ndarray, per_sign: bool, marks: np.ndarray) -> np.ndarray:
    """The least clearance of each row's variables, from their residuals, β and bounds."""
    result = np.empty(whole.shape[2])
    for copy in range(whole.shape[1]):
        for k in range(len(result)):
            own = clearance_of(whole[RESIDUAL, copy, k], whole[BETA, copy, k], whole[BOUND, copy, k], per_sign, marks)
            result[k] = min(result[k], own) if copy else own
    return result
