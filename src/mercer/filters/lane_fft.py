"""An inverse DFT of several sequences at once, one in each lane of a SIMD vector.

A library transform writes every correlation plane to memory and works on one at a time. With a filter in each
lane there is no shuffling, and a plane is scored while it is still in cache.

A buffer holds a sequence of *points*; a point is a vector of real parts and then one of imaginary parts.
Each pass is one step of Stockham's self-sorting recursion: it splits ``stride`` interleaved transforms of
length ``radix * count`` into ``radix * stride`` transforms of length ``count``.
"""

from typing import Any, NamedTuple

import numpy as np

from mercer._machine.jit import inlined, jit
from mercer._machine.simd import VECTOR_BYTES, fma, item, load, spread, store

LANES = VECTOR_BYTES // 8
POINT = 2 * LANES


class Plan(NamedTuple):
    """The factors of a length n, and the cosines and sines of 2πk/n."""

    radices: np.ndarray
    cos: np.ndarray
    sin: np.ndarray


def plan_transform(length: int) -> Plan:
    radices, rest, radix = [], length, 4
    while rest > 1:
        if rest % radix == 0:
            radices.append(radix)
            rest //= radix
        elif radix % 2 == 0:
            radix = 2 if radix == 4 else 3
        else:
            radix = radix + 2 if radix**2 < rest else rest
    angles = 2 * np.pi * np.arange(length) / length
    return Plan(np.array(radices, np.intp), np.cos(angles), np.sin(angles))


@inlined
def load_point(buffer: np.ndarray, index: int) -> tuple[Any, Any]:
    return load(buffer, index * POINT), load(buffer, index * POINT + LANES)


@inlined
def store_point(buffer: np.ndarray, index: int, real: Any, imag: Any) -> None:
    store(buffer, index * POINT, real)
    store(buffer, index * POINT + LANES, imag)


@inlined
def _store_turned(buffer: np.ndarray, index: int, real: Any, imag: Any, cos: Any, sin: Any, turn: int) -> None:
    c, s = item(cos, turn), item(sin, turn)
    store_point(buffer, index, fma(real, c, imag * -s), fma(real, s, imag * c))


@jit(_nrt=False)
def inverse_transform(plan: Plan, buffer: np.ndarray) -> int:
    """Transform the first n points of a buffer of 2n, unnormalised. Return where the result starts."""
    cos, sin = plan.cos, plan.sin
    length = len(cos)
    source, target, stride = 0, length, 1
    for radix in plan.radices:
        gap = length // radix  # between the inputs of a butterfly
        for turn in range(0, gap, stride):
            for offset in range(stride):
                first, out = source + turn + offset, target + radix * turn + offset
                if radix == 4:
                    _butterfly_4(buffer, first, gap, out, stride, cos, sin, turn)
                elif radix == 2:
                    (ar, ai), (br, bi) = load_point(buffer, first), load_point(buffer, first + gap)
                    store_point(buffer, out, ar + br, ai + bi)
                    _store_turned(buffer, out + stride, ar - br, ai - bi, cos, sin, turn)
                else:
                    _butterfly_odd(buffer, first, gap, out, stride, cos, sin, turn, radix)
        source, target, stride = target, source, stride * radix
    return source


@inlined
def _butterfly_4(buffer: Any, first: int, gap: int, out: int, stride: int, cos: Any, sin: Any, turn: int) -> None:
    (ar, ai), (br, bi) = load_point(buffer, first), load_point(buffer, first + gap)
    (cr, ci), (dr, di) = load_point(buffer, first + 2 * gap), load_point(buffer, first + 3 * gap)
    ar, ai, cr, ci = ar + cr, ai + ci, ar - cr, ai - ci
    br, bi, dr, di = br + dr, bi + di, br - dr, bi - di
    store_point(buffer, out, ar + br, ai + bi)
    _store_turned(buffer, out + stride, cr - di, ci + dr, cos, sin, turn)
    _store_turned(buffer, out + 2 * stride, ar - br, ai - bi, cos, sin, 2 * turn)
    _store_turned(buffer, out + 3 * stride, cr + di, ci - dr, cos, sin, 3 * turn)


@inlined
def _butterfly_odd(
    buffer: Any, first: int, gap: int, out: int, stride: int, cos: Any, sin: Any, turn: int, radix: int
) -> None:
    # Inputs j and -j share a cosine and a sine, so they are replaced by their sum and their difference.
    length, half = radix * gap, radix // 2
    real, imag = load_point(buffer, first)
    for j in range(1, half + 1):
        up, down = first + j * gap, first + length - j * gap
        (ar, ai), (br, bi) = load_point(buffer, up), load_point(buffer, down)
        store_point(buffer, up, ar + br, ai + bi)
        store_point(buffer, down, ar - br, ai - bi)
        real, imag = real + (ar + br), imag + (ai + bi)
    store_point(buffer, out, real, imag)
    for k in range(1, half + 1):
        even_r, even_i = load_point(buffer, first)
        odd_r = odd_i = spread(buffer, 0.0)
        angle = 0
        for j in range(1, half + 1):
            angle += k * gap
            angle = angle - length if angle >= length else angle
            c, s = item(cos, angle), item(sin, angle)
            ar, ai = load_point(buffer, first + j * gap)
            br, bi = load_point(buffer, first + length - j * gap)
            even_r, even_i = fma(ar, c, even_r), fma(ai, c, even_i)
            odd_r, odd_i = fma(br, s, odd_r), fma(bi, s, odd_i)
        _store_turned(buffer, out + k * stride, even_r - odd_i, even_i + odd_r, cos, sin, k * turn)
        mirror = radix - k
        _store_turned(buffer, out + mirror * stride, even_r + odd_i, even_i - odd_r, cos, sin, mirror * turn)
