"""The micro-kernels: sums over the features between a few rows and a *panel*, which holds a vector for each feature.

Every lane of the panel is another point, so one load of it serves several rows, and all the sums stay in registers:

    sums[i][lane] = Σₖ term(rowᵢ[k], panel[k][lane])
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from mercer._machine import simd
from mercer._machine.jit import inlined
from mercer._machine.rows import Rows

DOT, SQUARED, MANHATTAN, LESSER, CHI_SQUARED, COMMON_BITS = range(6)
# Six wide sums, one wide load and a row's value fill the registers: 15 of AVX2's 16, and 29 of AVX-512's or NEON's 32.
GROUP, SLOW_GROUP = 6, 2


def _add_product(builder: Any, x: Any, z: Any, total: Any) -> Any:
    return simd.call_llvm(builder, "fmuladd", x, z, total)


def _add_square(builder: Any, x: Any, z: Any, total: Any) -> Any:
    difference = builder.fsub(z, x)
    return _add_product(builder, difference, difference, total)


def _add_size(builder: Any, x: Any, z: Any, total: Any) -> Any:
    return builder.fadd(total, simd.call_llvm(builder, "fabs", builder.fsub(z, x)))


def _add_lesser(builder: Any, x: Any, z: Any, total: Any) -> Any:
    return builder.fadd(total, builder.select(builder.fcmp_ordered("<", x, z), x, z))


def _add_chi_squared(builder: Any, x: Any, z: Any, total: Any) -> Any:
    """(x − z)²/(x + z), in an order that cannot overflow. The least normal number makes 0/0 zero."""
    least = x.type(
        [float(np.finfo(np.float32 if isinstance(x.type.element, ir.FloatType) else float).tiny)] * x.type.count
    )
    difference = builder.fsub(z, x)
    return _add_product(builder, difference, builder.fdiv(difference, builder.fadd(builder.fadd(z, least), x)), total)


def _add_common_bits(builder: Any, x: Any, z: Any, total: Any) -> Any:
    """Here a feature is a word of bits. A count in the low bits of 2²³, or of 2⁵², is that much more than it."""
    (first, _), (second, _) = simd.as_integers(builder, x), simd.as_integers(builder, z)
    base = x.type([2.0 ** (23 if isinstance(x.type.element, ir.FloatType) else 52)] * x.type.count)
    count = simd.call_llvm(builder, "ctpop", builder.and_(first, second))
    raised = builder.bitcast(builder.or_(count, builder.bitcast(base, count.type)), x.type)
    return builder.fadd(total, builder.fsub(raised, base))


# How each term is added, in LLVM's instructions. A new measure is a new line here.
_TERMS = {
    DOT: _add_product,
    SQUARED: _add_square,
    MANHATTAN: _add_size,
    LESSER: _add_lesser,
    CHI_SQUARED: _add_chi_squared,
    COMMON_BITS: _add_common_bits,
}


def micro_kernel(n_rows: int, n_bytes: int, terms: tuple[int, ...] = (DOT,)) -> Any:
    """A compiled function that gives a tuple of ``n_rows`` vectors of ``n_bytes``, summed over ``range(*features)``.

    Its ``term`` must be one of these ``terms``, each of which has a loop to compile.
    ``group`` is (first, last): the rows are ``rows[first]`` onward, or ``first`` onward if ``rows`` is None, and those
    past ``last`` repeat it. With ``steps`` (a, b), feature k of row r is at offset a·r + b·k of ``values``. With
    ``place`` (c, d), that feature's vector is at offset c + d·k of ``panel``.
    """

    @simd.intrinsic
    def sums(
        typing: Any, term: Any, values: Any, rows: Any, group: Any, steps: Any, panel: Any, place: Any, features: Any
    ) -> Any:
        vector, pair = simd.vector_of(panel, n_bytes), types.UniTuple(types.intp, 2)

        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            kind = context.get_value_type(vector)
            (first, last), (across, along), (origin, stride), (begin, end) = (
                cgutils.unpack_tuple(builder, arguments[at]) for at in (3, 4, 6, 7)
            )

            def element(position: int, offset: Any, count: int = 1) -> Any:
                array = signature.args[position], arguments[position]
                return simd.pointer_to(context, builder, *array, offset, count, "micro_kernel")

            starts = []
            for number in range(n_rows):
                row = simd.at_most(builder, builder.add(first, first.type(number)), last)
                starts.append(builder.mul(row if rows == types.none else builder.load(element(2, row)), across))
            totals = [cgutils.alloca_once_value(builder, kind(None)) for _ in starts]
            for code in terms:
                with (
                    builder.if_then(builder.icmp_signed("==", arguments[0], first.type(code))),
                    cgutils.for_range(builder, end, begin) as loop,
                ):
                    address = element(5, builder.add(origin, builder.mul(loop.index, stride)), vector.lanes)
                    z = builder.load(builder.bitcast(address, kind.as_pointer()), align=1)
                    for start, total in zip(starts, totals, strict=True):
                        x = builder.load(element(1, builder.add(start, builder.mul(loop.index, along))))
                        builder.store(
                            _TERMS[code](builder, simd.repeat(builder, x, vector.lanes), z, builder.load(total)), total
                        )
            return context.make_tuple(builder, signature.return_type, [builder.load(total) for total in totals])

        return types.UniTuple(vector, n_rows)(types.intp, values, rows, pair, pair, panel, pair, pair), lower

    return sums


# A term that needs more registers would push the sums of the others out of theirs, so it takes fewer rows.
term_sums = micro_kernel(GROUP, simd.WIDE_BYTES, (DOT, SQUARED, MANHATTAN, LESSER))
slow_term_sums = micro_kernel(SLOW_GROUP, simd.WIDE_BYTES, (CHI_SQUARED, COMMON_BITS))
any_term_sums = micro_kernel(GROUP, simd.WIDE_BYTES, tuple(_TERMS))
group_sums = micro_kernel(GROUP, simd.WIDE_BYTES)
four_sums = micro_kernel(4, simd.WIDE_BYTES, (DOT, SQUARED))  # for blocks that must tile a matrix of whole vectors
narrow_sums = micro_kernel(8, simd.VECTOR_BYTES)


@inlined
def _add_entry(rows: Rows, at: int, slots: Any, panel: np.ndarray, total: Any) -> Any:
    feature = simd.item(rows.features, at)
    slot = feature if slots is None else simd.item(slots, feature)
    return simd.fma(simd.load_like(panel, slot, total), simd.item(rows.values, at), total)


@inlined
def sparse_dot(rows: Rows, row: int, slots: Any, panel: np.ndarray, zero: Any) -> Any:
    """One compressed row's products with a panel of vectors like ``zero``, in which ``slots`` places the features."""
    at, end = simd.item(rows.starts, row), simd.item(rows.starts, row + 1)
    a = b = c = d = zero  # so that one multiply-add need not wait for the last
    while at + 4 <= end:
        a, b = _add_entry(rows, at, slots, panel, a), _add_entry(rows, at + 1, slots, panel, b)
        c, d = _add_entry(rows, at + 2, slots, panel, c), _add_entry(rows, at + 3, slots, panel, d)
        at += 4
    for rest in range(at, end):
        a = _add_entry(rows, rest, slots, panel, a)
    return (a + b) + (c + d)


@inlined
def sparse_lesser(rows: Rows, row: int, slots: np.ndarray, panel: np.ndarray, total: Any) -> Any:
    """Like ``sparse_dot``, for Σ min(xⱼ, zⱼ) of rows that are not negative."""
    for at in range(simd.item(rows.starts, row), simd.item(rows.starts, row + 1)):
        others = simd.load_like(panel, simd.item(slots, simd.item(rows.features, at)), total)
        total = total + simd.minimum(others, simd.item(rows.values, at))
    return total
