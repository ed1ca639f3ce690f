"""Bounds checks for compiled code, which the environment variable ``MERCER_BOUNDS_CHECKS=1`` turns on.

They are for finding faults in Mercer's own sweeps. The choice is made while compiling, so they cost nothing when off.
"""

import os
from typing import Any

from numba.core import cgutils

CHECKED = os.environ.get("MERCER_BOUNDS_CHECKS", "0") not in ("", "0")


def check_span(context: Any, builder: Any, kind: Any, array: Any, offset: Any, count: Any, action: str) -> None:
    """Emit code that raises ``IndexError`` unless the array is in C order and holds ``count`` elements from ``offset``.

    ``array`` is Numba's structure for an array of type ``kind``. The view's own length is the limit, whatever lies
    behind it. A count of zero or less touches nothing, so any offset will do.
    """
    if not CHECKED:
        return

    def refuse_if(condition: Any, fault: str) -> None:
        message = f"simd.{action} {fault}, in {context.fndesc.modname}.{context.fndesc.qualname}"
        with builder.if_then(condition, likely=False):
            context.call_conv.return_user_exc(builder, IndexError, (message,))

    zero = cgutils.intp_t(0)
    count = cgutils.intp_t(count) if isinstance(count, int) else count
    touches = builder.icmp_signed(">", count, zero)
    if kind.layout != "C":
        refuse_if(builder.and_(touches, _has_gaps(builder, array)), "was given an array that is not C-contiguous")
    before = builder.icmp_signed("<", offset, zero)
    beyond = builder.icmp_signed(">", offset, builder.sub(array.nitems, count))
    refuse_if(builder.and_(touches, builder.or_(before, beyond)), "is out of bounds")


def _has_gaps(builder: Any, array: Any) -> Any:
    """Whether the strides differ from those of C order, on an axis that has more than one entry."""
    gaps, expected = cgutils.false_bit, array.itemsize
    axes = zip(cgutils.unpack_tuple(builder, array.shape), cgutils.unpack_tuple(builder, array.strides), strict=True)
    for length, stride in reversed(list(axes)):
        is_long = builder.icmp_signed(">", length, cgutils.intp_t(1))
        gaps = builder.or_(gaps, builder.and_(is_long, builder.icmp_signed("!=", stride, expected)))
        expected = builder.mul(expected, length)
    return gaps
