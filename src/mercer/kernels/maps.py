"""The scalar maps that turn a distance or a dot product into a kernel value, a vector at a time."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from mercer._machine import simd
from mercer._machine.jit import inlined
from mercer._machine.panels import DOT

IDENTITY, POWER, TANH, DECAY, RECIPROCAL, MATERN = range(6)  # the map
# What makes a measure of the terms' sum s: nothing; its root; or s/(a + b − s), where a and b are the rows' own sums.
SUM, ROOT, RATIO = range(3)


class Formula(NamedTuple):
    """A kernel as ``shape(gain * measure + constant) - offset``."""

    shape: int
    gain: float
    constant: float = 0.0
    degree: int = 1
    term: int = DOT  # of the measure; the Gram matrix fills in this and the rest
    finish: int = SUM
    # Wide kernels are all close to 1. Leaving that 1 out keeps the digits that matter.
    offset: float = 0.0
    # Take a squared distance as |x|² + |z|² - 2 x·z: faster, but it cancels for rows far from the origin.
    by_norms: bool = False


UNMAPPED = Formula(IDENTITY, 1.0)
_LOG2_E = math.log2(math.e)
# (2^f − 1) / f for |f| ≤ ½: Taylor's series for float64, and for float32 a shorter fit to it.
_DOUBLE = np.array([math.log(2) ** k / math.factorial(k) for k in range(1, 14)])
_SINGLE = Chebyshev.interpolate(Polynomial(_DOUBLE), 5, [-0.5, 0.5]).convert(kind=Polynomial).coef


@inlined
def _exp2_minus(like: np.ndarray, x: Any, offset: float) -> Any:
    """2^x − offset for x ≤ 0, to full relative accuracy when offset is 0 or 1."""
    single = simd.lanes(like) * 4 == simd.VECTOR_BYTES
    # Tiny values become exactly zero, which keeps later products out of the slow denormal range.
    x = simd.where_less(x, -80.0 if single else -800.0, -127.0 if single else -1023.0, x)
    # Adding this rounds to a whole number k, and leaves k's biased exponent in the low bits.
    rounder = 1.5 * 2.0**23 + 127 if single else 1.5 * 2.0**52 + 1023
    shifted = x + rounder
    fraction = x - (shifted - rounder)
    series = simd.spread_wide(like, _SINGLE[5] if single else _DOUBLE[12])
    for term in range(4 if single else 11, -1, -1):
        series = simd.fma(series, fraction, _SINGLE[term] if single else _DOUBLE[term])
    power = simd.exponent_from_low_bits(shifted)
    return simd.fma(series * fraction, power, power - offset)


@inlined
def apply_shape(formula: Formula, tile: np.ndarray, size: int) -> None:
    """Map the first ``size`` measures of a tile to kernel values, in place. ``size`` fills wide vectors."""
    step = simd.wide_lanes(tile)
    gain, constant, offset = formula.gain, formula.constant, formula.offset
    if formula.shape == DECAY:
        for at in range(0, size, step):
            simd.store(tile, at, _exp2_minus(tile, simd.load_wide(tile, at) * (-gain * _LOG2_E), offset))
    elif formula.shape == RECIPROCAL:
        for at in range(0, size, step):
            x = simd.minimum(simd.load_wide(tile, at) * gain, 1e30)
            simd.store(tile, at, simd.fma(x, -offset, 1 - offset) / (x + 1))
    elif (
        formula.shape == MATERN
    ):  # (1 + s) e⁻ˢ for degree 1, and (1 + s + s²/3) e⁻ˢ for 2; each starts as 1 − gain × measure
        rate, bend = (2 * gain, 0.0) if formula.degree == 1 else (6 * gain, 1 / 3)
        for at in range(0, size, step):
            s = simd.square_roots(simd.minimum(simd.load_wide(tile, at) * rate, 1e8))
            simd.store(tile, at, simd.fma(simd.fma(s, bend, 1), s, 1) * _exp2_minus(tile, s * -_LOG2_E, 0.0))
    elif formula.shape == TANH:
        for at in range(0, size, step):
            x = simd.fma(simd.load_wide(tile, at), gain, constant)
            below_one = _exp2_minus(tile, simd.absolute(x) * (-2 * _LOG2_E), 1.0)
            minus_tanh = below_one / (below_one + 2)
            simd.store(tile, at, simd.where_less(x, 0, minus_tanh, 0 - minus_tanh))
    elif formula.shape == POWER:
        for at in range(0, size, step):
            x = simd.fma(simd.load_wide(tile, at), gain, constant)
            value = simd.spread_wide(tile, 1)
            for _ in range(formula.degree):
                value = value * x
            simd.store(tile, at, value)
