"""Two instructions that the k-means sweeps need beyond `mercer.simd`. They exist in compiled code only."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


@intrinsic
def _square_roots(typing: Any, vector: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = values[0].type
        name = f"llvm.sqrt.v{kind.count}{kind.element.intrinsic_name}"
        return builder.call(
            cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind]), name), values
        )

    return vector(vector), lower


@intrinsic
def _prefetch(typing: Any, array: Any, offset: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])  # for reading, all levels, data
        return context.get_dummy_value()

    return types.none(array, types.intp), lower


# square_roots(vector) works lane by lane; prefetch(array, offset) starts loading a cache line.
square_roots: Any = _square_roots
prefetch: Any = _prefetch
