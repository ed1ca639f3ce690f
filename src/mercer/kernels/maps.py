"""The scalar maps that turn a distance or a dot product into a kernel value, a vector at a time."""

import math
from typing import Any, NamedTuple

import numpy as np

from mercer import simd
from mercer.jit import inlined

DOT, SQUARED, MANHATTAN = 0, 1, 2  # what is measured between two rows
POWER, TANH, DECAY, RECIPROCAL = 0, 1, 2, 3  # the map


class Formula(NamedTuple):
    """A kernel as ``shape(gain * measure + constant) - offset``."""

    measure: int
    shape: int
    gain: float
    constant: float = 0.0
    degree: int = 1
    # Wide kernels are all close to 1. Leaving that 1 out keeps the digits that matter.
    offset: float = 0.0
    # Take a squared distance as |x|² + |z|² - 2 x·z: faster, but it cancels for rows far from the origin.
    by_norms: bool = False


_TAYLOR = np.array([1 / math.factorial(k) for k in range(14)])
_LOG2_E = math.log2(math.e)
_LN2_HIGH = 0.693359375  # few bits, so that its multiples are exact
_LN2_LOW = -2.1219444005469058e-4


@inlined
def _exp_minus(like: np.ndarray, x: Any, offset: float) -> Any:
    """exp(x) - offset for x <= 0, to full relative accuracy when offset is 0 or 1."""
    single = simd.lanes(like) * 4 == simd.VECTOR_BYTES
    # The floor keeps later products out of the slow denormal range.
    x = simd.maximum(x, -60.0 if single else -600.0)
    # Adding this rounds to a whole number k, and leaves k's biased exponent in the low bits.
    rounder = 1.5 * 2.0**23 + 127 if single else 1.5 * 2.0**52 + 1023
    shifted = simd.fma(x, _LOG2_E, rounder)
    k = shifted - rounder
    rest = simd.fma(k, -_LN2_LOW, simd.fma(k, -_LN2_HIGH, x))
    degree = 7 if single else 13
    series = simd.spread(like, _TAYLOR[degree])
    for term in range(degree - 1, 0, -1):
        series = simd.fma(series, rest, _TAYLOR[term])
    power = simd.exponent_from_low_bits(shifted)
    return simd.fma(series * rest, power, power - offset)


@inlined
def apply_shape(formula: Formula, tile: np.ndarray, size: int) -> None:
    """Map the first ``size`` measures of a tile to kernel values, in place."""
    step = simd.lanes(tile)
    gain, constant, offset = formula.gain, formula.constant, formula.offset
    if formula.shape == DECAY:
        for at in range(0, size, step):
            simd.store(tile, at, _exp_minus(tile, simd.load(tile, at) * -gain, offset))
    elif formula.shape == RECIPROCAL:
        for at in range(0, size, step):
            x = simd.minimum(simd.load(tile, at) * gain, 1e30)
            simd.store(tile, at, simd.fma(x, -offset, 1 - offset) / (x + 1))
    elif formula.shape == TANH:
        for at in range(0, size, step):
            x = simd.fma(simd.load(tile, at), gain, constant)
            below_one = _exp_minus(tile, simd.absolute(x) * -2, 1.0)
            minus_tanh = below_one / (below_one + 2)
            simd.store(tile, at, simd.where_less(x, 0, minus_tanh, 0 - minus_tanh))
    else:
        for at in range(0, size, step):
            x = simd.fma(simd.load(tile, at), gain, constant)
            value = simd.spread(tile, 1)
            for _ in range(formula.degree):
                value = value * x
            simd.store(tile, at, value)
