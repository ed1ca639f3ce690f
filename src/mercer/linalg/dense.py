"""Products of dense data less its mean, in float64, each in one pass and with no copy of the data.

BLAS would need the centred, converted data written out first, and runs far below its peak on thin matrices.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from mercer._machine import simd
from mercer._machine.aligned import aligned_empty, aligned_scratch
from mercer._machine.jit import inlined, jit
from mercer._machine.panels import DOT, GROUP, group_sums

_WIDE = simd.WIDE_BYTES // 8
_DEPTH = 96  # rows of a strip; a panel of them, one wide vector across, stays in the first-level cache
_RUN = 1024  # entries of a line that are summed at a time, for the same reason
_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_UNWEIGHTED = np.empty(0)
_SUMS_IN_ANY_ORDER = {"reassoc", "contract"}


class Piece(NamedTuple):
    """Part of the data as it lies in memory: *lines* of adjacent entries, which are samples or features."""

    span: np.ndarray  # a flat view from the lowest entry to the highest, so that every layout shares one signature
    start: int  # of the first line
    n_lines: int
    length: int
    step: int  # from one line to the next
    by_sample: bool
    mean: np.ndarray


def is_read_in_place(X: np.ndarray) -> bool:
    return X.dtype in _FLOATS and X.itemsize in X.strides and X.flags.aligned


def as_piece(X: np.ndarray, mean: np.ndarray) -> Piece:
    """X − mean."""
    if X.ndim != 2 or not X.size:
        raise ValueError(f"The data must be a matrix that is not empty, but have shape {X.shape}.")
    if not is_read_in_place(X):
        X = X.astype(np.float64)
    by_sample = X.strides[1] == X.itemsize and (X.shape[1] > 1 or X.strides[0] != X.itemsize)
    lines = X if by_sample else X.T
    (n_lines, length), step = lines.shape, lines.strides[0] // X.itemsize
    extent = abs(step) * (n_lines - 1)
    span = as_strided(lines[-1 if step < 0 else 0], (extent + length,), (X.itemsize,), writeable=False)
    mean = np.array(mean, np.float64).reshape(X.shape[1])
    return Piece(span, extent if step < 0 else 0, n_lines, length, step, by_sample, mean)


def thin_product(piece: Piece, V: np.ndarray, transposed: bool, out: np.ndarray) -> np.ndarray:
    """(X − mean)·V or (X − mean)ᵀ·V, in ``out``. It suits a V of few columns."""
    sweep, size = (_mix_lines, piece.n_lines) if piece.by_sample == transposed else (_dot_lines, piece.length)
    require_rows(V, size)
    if out.shape != (piece.n_lines + piece.length - size, V.shape[1]):
        raise ValueError(f"An array of shape {out.shape} cannot hold this product.")
    product = out if out.flags.c_contiguous and out.dtype == np.float64 else np.empty(out.shape)
    sweep(piece, np.ascontiguousarray(V.T, np.float64), product)
    if product is not out:
        out[:] = product
    return out


def empty_sums(size: int, n_targets: int) -> np.ndarray:
    """Room for `add_products`, whose row i holds row i of AᵀA from the diagonal on, and then of AᵀY."""
    sums = aligned_empty((-(-size // GROUP) * GROUP, -(-(size + n_targets) // _WIDE) * _WIDE + 8), np.float64)
    sums.fill(0)
    return sums


def add_products(sums: np.ndarray, piece: Piece, root: np.ndarray | None, tall: bool, Y: np.ndarray) -> None:
    """Add AᵀA and AᵀY, where A is diag(root)·(X − mean) if ``tall``, and otherwise its transpose."""
    require_rows(Y, piece.n_lines if piece.by_sample == tall else piece.length)
    if root is not None:
        root = np.ascontiguousarray(root, np.float64)
        require_rows(root, piece.n_lines if piece.by_sample else piece.length)
    _add_products(piece, _UNWEIGHTED if root is None else root, tall, np.ascontiguousarray(Y, np.float64), sums)


def require_rows(factor: np.ndarray, size: int) -> None:
    """Compiled code checks no bounds."""
    if len(factor) != size:
        raise ValueError(f"Cannot multiply {size} columns by a matrix of {len(factor)} rows.")


@inlined
def _entry(piece: Piece, line: int, at: int) -> float:
    value = simd.item(piece.span, piece.start + line * piece.step + at)
    return value - simd.item(piece.mean, at) if piece.by_sample else value - simd.item(piece.mean, line)


@inlined
def _four(piece: Piece, line: int) -> tuple[int, int, int, int]:
    """Lines go in fours, for four sums that need not wait for each other. A short group repeats its last."""
    last = piece.n_lines - 1
    return line, min(line + 1, last), min(line + 2, last), min(line + 3, last)


@jit(_nrt=False, fastmath=_SUMS_IN_ANY_ORDER)
def _dot_lines(piece: Piece, vectors: np.ndarray, out: np.ndarray) -> None:
    for line in range(0, piece.n_lines, 4):
        p, q, r, s = _four(piece, line)
        for column in range(len(vectors)):
            a = b = c = d = 0.0
            for at in range(piece.length):
                factor = simd.item(vectors, column * piece.length + at)
                a += _entry(piece, p, at) * factor
                b += _entry(piece, q, at) * factor
                c += _entry(piece, r, at) * factor
                d += _entry(piece, s, at) * factor
            for row, total in ((p, a), (q, b), (r, c), (s, d)):
                out[np.uintp(row), np.uintp(column)] = total


@jit(fastmath={"contract"})
def _mix_lines(piece: Piece, factors: np.ndarray, out: np.ndarray) -> None:
    sums = np.empty((len(factors), _RUN))
    for start in range(0, piece.length, _RUN):
        count = min(_RUN, piece.length - start)
        for column in range(len(factors)):
            for at in range(count):
                sums[column, at] = 0
        for line in range(0, piece.n_lines, 4):
            p, q, r, s = _four(piece, line)
            for column in range(len(factors)):
                own = column * piece.n_lines
                a, b = simd.item(factors, own + p), simd.item(factors, own + q) * (q > p)
                c, d = simd.item(factors, own + r) * (r > q), simd.item(factors, own + s) * (s > r)
                for at in range(count):
                    pair = a * _entry(piece, p, start + at) + b * _entry(piece, q, start + at)
                    pair += c * _entry(piece, r, start + at) + d * _entry(piece, s, start + at)
                    sums[np.uintp(column), np.uintp(at)] += pair
        for column in range(len(factors)):
            for at in range(count):
                out[np.uintp(start + at), np.uintp(column)] = sums[column, at]


@jit
def _add_products(piece: Piece, root: np.ndarray, tall: bool, Y: np.ndarray, sums: np.ndarray) -> None:
    lengthwise = piece.by_sample == tall  # the lines are rows of A
    long, short = (piece.n_lines, piece.length) if lengthwise else (piece.length, piece.n_lines)
    width = sums.shape[1]
    strip = aligned_scratch(_DEPTH * width, sums)
    for at in range(len(strip)):
        strip[at] = 0
    for first in range(0, long, _DEPTH):
        depth = min(_DEPTH, long - first)
        if lengthwise:
            for row in range(depth):
                for at in range(short):
                    strip[np.uintp(row * width + at)] = _entry(piece, first + row, at)
        else:
            for line in range(short):
                for row in range(0, depth, 8):  # the hardware cannot foresee these jumps
                    simd.prefetch(piece.span, piece.start + (line + 4) * piece.step + first + row)
                for row in range(depth):
                    strip[np.uintp(row * width + line)] = _entry(piece, line, first + row)
        for row in range(depth if len(root) else 0):
            for at in range(short):
                strip[np.uintp(row * width + at)] *= simd.item(root, first + row if tall else at)
        for row in range(depth):
            for at in range(Y.shape[1]):
                strip[np.uintp(row * width + short + at)] = simd.item(Y, (first + row) * Y.shape[1] + at)
        _add_strip(strip, depth, sums)


@jit(_nrt=False, no_cpython_wrapper=True)
def _add_strip(strip: np.ndarray, depth: int, sums: np.ndarray) -> None:
    width = sums.shape[1]
    for panel in range(0, width - 8, _WIDE):
        for row in range(0, min(panel + _WIDE, len(sums)), GROUP):
            group = row, len(sums) - 1
            products = group_sums(DOT, strip, None, group, (1, width), strip, (panel, width), (0, depth))
            simd.add_each(sums, row * width + panel, width, products)
