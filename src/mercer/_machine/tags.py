"""Positions kept in the low bits of a vector's lanes, so that one maximum finds both a value and its place."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from mercer._machine.simd import address_of, as_integers, intrinsic, lanewise, repeat

TAG_LIMIT = 1 << 14


def _with_tags(builder: Any, vector: Any, tags: Any) -> Any:
    bits, constant = as_integers(builder, vector)
    return builder.bitcast(builder.or_(builder.and_(bits, constant(-TAG_LIMIT)), tags), vector.type)


@intrinsic
def tagged(typing: Any, vector: Any, offset: Any) -> Any:
    """Write ``offset + lane`` (below ``TAG_LIMIT``) over the low bits of each finite lane.

    A plain maximum then carries its position along, exact to one part in 500 in float32.
    ``offset`` is a multiple of the lane count.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits, constant = as_integers(builder, values[0])
        start = repeat(builder, builder.trunc(values[1], bits.type.element), vector.lanes)
        return _with_tags(builder, values[0], builder.add(start, constant(list(range(vector.lanes)))))

    return vector(vector, types.intp), lower


@intrinsic
def marked(typing: Any, vector: Any, marks: Any) -> Any:
    """Like ``tagged``, with the tags that ``set_mark`` stored. A barred lane becomes NaN, which ``maximum`` skips."""
    return lanewise(lambda builder, x, m: _with_tags(builder, x, as_integers(builder, m)[0]), vector, marks)


@intrinsic
def set_mark(typing: Any, array: Any, offset: Any, tag: Any, is_open: Any) -> Any:
    """Store a tag's bits in an array of floats, or NaN for a place that is barred."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = types.Integer.from_bitwidth(array.dtype.bitwidth)
        bits = context.cast(builder, values[2], types.intp, kind)
        address = address_of(context, builder, signature, values, kind, "set_mark", 1)
        builder.store(builder.select(values[3], bits, bits.type(-1)), address)
        return context.get_dummy_value()

    return types.none(array, types.intp, types.intp, types.boolean), lower


@intrinsic
def tag_of(typing: Any, value: Any) -> Any:
    """The position that ``tagged`` wrote into a number."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], ir.IntType(value.bitwidth))
        return builder.zext(builder.and_(bits, bits.type(TAG_LIMIT - 1)), cgutils.intp_t)

    return types.intp(value), lower
