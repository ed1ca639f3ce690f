"""SIMD vectors for compiled sweeps, so that speed does not hang on LLVM's auto-vectoriser.

A vector holds one register of float32 or float64; a *wide* vector holds several, enough to keep a matrix
product's accumulators busy. LLVM lowers both for any CPU. Vectors take ``+ - * /`` with each other and with
scalars. Offsets count elements from the start of an array's buffer, and are checked only as ``bounds.py`` says.
These functions exist in compiled code only.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from mercer._machine.bounds import check_span

intrinsic: Any = extending.intrinsic  # callers leave out the first argument, which a type checker cannot know


_FEATURES = config.CPU_FEATURES  # type: ignore[attr-defined]
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()
# The bytes in a vector and in a wide vector, for the CPU that Numba compiles for. Four wide accumulators take half
# of the registers: AVX-512 has 32 of 64 bytes, AVX 16 of 32, and NEON 32 of 16.
VECTOR_BYTES, WIDE_BYTES = (64, 256) if "+avx512f" in _FEATURES else (32, 64)
WORDS = VECTOR_BYTES // 4  # of 32 bits, in a vector


class Vector(types.Type):
    """Numba's type for ``lanes`` numbers in registers."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}x{lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def vector_of(array: Any, size: int) -> Vector:
    return Vector(array.dtype, size * 8 // array.dtype.bitwidth)


def repeat(builder: Any, scalar: Any, count: int) -> Any:
    undefined = ir.Constant(ir.VectorType(scalar.type, count), ir.Undefined)
    first = builder.insert_element(undefined, scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(first, undefined, ir.Constant(ir.VectorType(cgutils.int32_t, count), None))


def _as_vectors(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    vector = signature.return_type
    return [
        value
        if isinstance(kind, Vector)
        else repeat(builder, context.cast(builder, value, kind, vector.dtype), vector.lanes)
        for kind, value in zip(signature.args, values, strict=True)
    ]


def lanewise(emit: Callable[..., Any], *kinds: Any) -> Any:
    """Type and lower ``emit(builder, *vectors)``, with scalar arguments spread over the lanes."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_as_vectors(context, builder, signature, values))

    return next(kind for kind in kinds if isinstance(kind, Vector))(*kinds), lower


def call_named(builder: Any, name: str, kind: Any, *arguments: Any, flags: Any = ()) -> Any:
    """Call an intrinsic of LLVM by its full name, for a result of type ``kind``."""
    declaration = ir.FunctionType(kind, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, declaration, f"llvm.{name}")
    return builder.call(function, arguments, fastmath=flags)


def call_llvm(builder: Any, name: str, *vectors: Any, scalar: bool = False, flags: Any = ()) -> Any:
    kind = vectors[-1].type
    suffix = f"v{kind.count}{kind.element.intrinsic_name}"
    return call_named(builder, f"{name}.{suffix}", kind.element if scalar else kind, *vectors, flags=flags)


def _define_operator(symbol: Any, instruction: str) -> None:
    @type_callable(symbol)
    def _(context: Any) -> Any:
        return lambda a, b: next((kind for kind in (a, b) if isinstance(kind, Vector)), None)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*_as_vectors(context, builder, signature, values))

    for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(symbol, *kinds)(lower)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def pointer_to(context: Any, builder: Any, kind: Any, value: Any, offset: Any, count: Any, action: str) -> Any:
    """The address of an element, from which ``action`` will touch ``count``. Every access to memory starts here."""
    array = context.make_array(kind)(context, builder, value)
    check_span(context, builder, kind, array, offset, count, action)
    return builder.gep(array.data, [offset])


def address_of(
    context: Any, builder: Any, signature: Any, values: Any, kind: Any, action: str, count: Any = None
) -> Any:
    """That of a value of type ``kind``, a whole vector by default, for arguments that start with array and offset."""
    offset = context.cast(builder, values[1], signature.args[1], types.intp)
    count = kind.lanes if count is None else count
    pointer = pointer_to(context, builder, signature.args[0], values[0], offset, count, action)
    return builder.bitcast(pointer, context.get_value_type(kind).as_pointer())


def _define_width(size: int) -> tuple[Any, Any, Any]:
    @intrinsic
    def lanes(typing: Any, array: Any) -> Any:
        return types.intp(array), lambda context, *_: context.get_constant(types.intp, vector_of(array, size).lanes)

    @intrinsic
    def load(typing: Any, array: Any, offset: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.load(address_of(context, builder, signature, values, signature.return_type, "load"), align=1)

        return vector_of(array, size)(array, offset), lower

    @intrinsic
    def spread(typing: Any, array: Any, value: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            scalar = context.cast(builder, values[1], signature.args[1], array.dtype)
            return repeat(builder, scalar, signature.return_type.lanes)

        return vector_of(array, size)(array, value), lower

    return lanes, load, spread


# lanes(array) counts the elements in a vector of the array's dtype; load(array, offset) reads one;
# spread(array, value) makes one with the value in every lane.
lanes, load, spread = _define_width(VECTOR_BYTES)
wide_lanes, load_wide, spread_wide = _define_width(WIDE_BYTES)


@intrinsic
def load_like(typing: Any, array: Any, number: Any, vector: Any) -> Any:
    """From an array of vectors of the same type as ``vector``, the one of that number."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        offset = builder.mul(values[1], values[1].type(vector.lanes))
        return builder.load(address_of(context, builder, signature, (values[0], offset), vector, "load_like"), align=1)

    return vector(array, types.intp, vector), lower


def _define_writes(name: str, adds: bool) -> tuple[Any, Any]:
    def write(context: Any, builder: Any, signature: Any, place: Any, kind: Vector, vector: Any) -> None:
        target = Vector(signature.args[0].dtype, kind.lanes)
        convert = builder.fpext if target.dtype.bitwidth > kind.dtype.bitwidth else builder.fptrunc
        value, address = (
            convert(vector, context.get_value_type(target)),
            address_of(context, builder, signature, place, target, name),
        )
        builder.store(builder.fadd(builder.load(address, align=1), value) if adds else value, address, align=1)

    @intrinsic
    def one(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            write(context, builder, signature, values, vector, values[2])
            return context.get_dummy_value()

        return types.none(array, offset, vector), lower

    @intrinsic
    def each(typing: Any, array: Any, offset: Any, step: Any, vectors: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            for number, vector in enumerate(cgutils.unpack_tuple(builder, values[3])):
                at = builder.add(values[1], builder.mul(values[2], cgutils.intp_t(number)))
                write(context, builder, signature, (values[0], at), vectors.dtype, vector)
            return context.get_dummy_value()

        return types.none(array, types.intp, types.intp, vectors), lower

    return one, each


# store(array, offset, vector) writes a vector, converted to the array's precision, and add_into adds it.
# store_each(array, offset, step, vectors) and add_each do so with a tuple of them, ``step`` elements apart.
store, store_each = _define_writes("store", adds=False)
add_into, add_each = _define_writes("add_into", adds=True)


@intrinsic
def item(typing: Any, array: Any, offset: Any) -> Any:
    """One element, without the test for a negative index that ``array[offset]`` makes."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(address_of(context, builder, signature, values, array.dtype, "item", 1))

    return array.dtype(array, offset), lower


def at_most(builder: Any, count: Any, most: Any) -> Any:
    most = count.type(most) if isinstance(most, int) else most
    return builder.select(builder.icmp_signed("<", count, most), count, most)


def _load_some(builder: Any, address: Any, limit: Any) -> Any:
    kind = address.type.pointee
    numbers = ir.Constant(ir.VectorType(cgutils.int32_t, kind.count), list(range(kind.count)))
    mask = builder.icmp_signed("<", numbers, repeat(builder, builder.trunc(limit, cgutils.int32_t), kind.count))
    name = f"masked.load.v{kind.count}{kind.element.intrinsic_name}.p0"
    return call_named(builder, name, kind, address, cgutils.int32_t(1), mask, ir.Constant(kind, None))


@intrinsic
def load_some(typing: Any, array: Any, offset: Any, count: Any) -> Any:
    """A vector of at most ``count`` elements, and zeros. The memory past them is not touched."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = signature.return_type
        limit = at_most(builder, values[2], vector.lanes)
        return _load_some(builder, address_of(context, builder, signature, values, vector, "load_some", limit), limit)

    return vector_of(array, VECTOR_BYTES)(array, types.intp, types.intp), lower


@intrinsic
def transpose(typing: Any, source: Any, start: Any, step: Any, target: Any, to: Any, stride: Any, count: Any) -> Any:
    """Turn a square of as many vectors as there are lanes, and write at most ``count`` of its columns as rows.

    The vectors lie at ``start`` plus multiples of ``step``, or plus its entries if that is an array.
    """
    vector = vector_of(source, VECTOR_BYTES)
    half = vector.lanes // 2
    zipped = [[lane + side for lane in range(low, low + half) for side in (0, vector.lanes)] for low in (0, half)]

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def element(position: int, offset: Any, count: Any) -> Any:
            return pointer_to(context, builder, signature.args[position], values[position], offset, count, "transpose")

        def address(position: int, offset: Any, count: Any) -> Any:
            pointer = element(position, builder.add(values[position + 1], offset), count)
            return builder.bitcast(pointer, context.get_value_type(vector).as_pointer())

        numbers = [cgutils.intp_t(lane) for lane in range(vector.lanes)]
        if isinstance(step, types.Array):
            offsets = [builder.load(element(2, number, 1)) for number in numbers]
        else:
            offsets = [builder.mul(values[2], number) for number in numbers]
        limit = at_most(builder, values[6], vector.lanes)
        square = [_load_some(builder, address(0, offset, limit), limit) for offset in offsets]
        orders = [ir.Constant(ir.VectorType(cgutils.int32_t, vector.lanes), order) for order in zipped]
        for _ in range(half.bit_length()):  # log₂(lanes) perfect shuffles swap the row and column numbers
            square = [
                builder.shuffle_vector(square[k], square[k + half], order) for k in range(half) for order in orders
            ]
        for number, row in zip(numbers, square, strict=True):
            with builder.if_then(builder.icmp_signed("<", number, values[6]), likely=True):
                builder.store(row, address(3, builder.mul(values[5], number), vector.lanes), align=1)
        return context.get_dummy_value()

    index = types.intp
    return types.none(
        source, index, step if isinstance(step, types.Array) else index, target, index, index, index
    ), lower


def _permute(builder: Any, words: Any, order: Any) -> Any:
    if "+avx2" in _FEATURES:
        return call_named(
            builder, "x86.avx512.permvar.si.512" if WORDS == 16 else "x86.avx2.permd", words.type, words, order
        )
    result = cgutils.alloca_once_value(builder, words)
    differs = builder.icmp_signed("!=", order, order.type(list(range(WORDS))))
    with builder.if_then(cgutils.is_true(builder, builder.bitcast(differs, ir.IntType(WORDS)))):
        for lane in map(cgutils.int32_t, range(WORDS)):
            word = builder.extract_element(words, builder.extract_element(order, lane))
            builder.store(builder.insert_element(builder.load(result), word, lane), result)
    return builder.load(result)


@intrinsic
def shuffled(typing: Any, vector: Any, orders: Any, number: Any) -> Any:
    """The vector's words, in the order that a row of an int32 array gives. A float64 is two words."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, offset = ir.VectorType(cgutils.int32_t, WORDS), builder.mul(values[2], cgutils.intp_t(WORDS))
        start = pointer_to(context, builder, orders, values[1], offset, WORDS, "shuffled")
        order = builder.load(builder.bitcast(start, kind.as_pointer()), align=1)
        return builder.bitcast(_permute(builder, builder.bitcast(values[0], kind), order), values[0].type)

    return vector(vector, orders, types.intp), lower


@intrinsic
def widened(typing: Any, vector: Any) -> Any:
    """The same lanes in float64."""
    wide = Vector(types.float64, vector.lanes)
    return wide(vector), lambda context, builder, _, values: builder.fpext(values[0], context.get_value_type(wide))


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start loading a cache line. This touches nothing, so it may lie outside the array."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = address_of(context, builder, signature, values, types.uint8, "prefetch", 0)
        for_reading_data = map(cgutils.int32_t, (0, 3, 1))  # into all levels
        call_named(builder, "prefetch.p0", ir.VoidType(), address, *for_reading_data)
        return context.get_dummy_value()

    return types.none(array, types.intp), lower


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c``, in one rounding where the CPU can."""
    return lanewise(lambda builder, *vectors: call_llvm(builder, "fmuladd", *vectors), a, b, c)


@intrinsic
def absolute(typing: Any, a: Any) -> Any:
    return lanewise(lambda builder, x: call_llvm(builder, "fabs", x), a)


@intrinsic
def square_roots(typing: Any, a: Any) -> Any:
    return lanewise(lambda builder, x: call_llvm(builder, "sqrt", x), a)


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    """The larger in each lane; ``b`` where either is NaN."""
    return lanewise(lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y), a, b)


@intrinsic
def minimum(typing: Any, a: Any, b: Any) -> Any:
    """The smaller in each lane; ``b`` where either is NaN."""
    return lanewise(lambda builder, x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y), a, b)


@intrinsic
def where_less(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """``then`` in the lanes where ``a < b``, else ``otherwise``."""
    return lanewise(
        lambda builder, x, y, t, o: builder.select(builder.fcmp_ordered("<", x, y), t, o), a, b, then, otherwise
    )


@intrinsic
def largest(typing: Any, vector: Any) -> Any:
    """The largest lane of a vector that holds no NaN."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call_llvm(builder, "vector.reduce.fmax", values[0], scalar=True, flags=("nnan", "nsz"))

    return vector.dtype(vector), lower


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        zero = context.get_constant(vector.dtype, 0)
        return call_llvm(builder, "vector.reduce.fadd", zero, values[0], scalar=True, flags=("reassoc", "nsz"))

    return vector.dtype(vector), lower


def as_integers(builder: Any, vector: Any) -> tuple[Any, Callable[[Any], Any]]:
    """A vector's bits, and a maker of integer constants of the same shape."""
    element = ir.IntType(32 if isinstance(vector.type.element, ir.FloatType) else 64)
    kind = ir.VectorType(element, vector.type.count)
    return builder.bitcast(vector, kind), lambda value: ir.Constant(kind, value)


@intrinsic
def exponent_from_low_bits(typing: Any, vector: Any) -> Any:
    """The float whose biased exponent is the lowest bits of each lane: a power of two."""

    def emit(builder: Any, x: Any) -> Any:
        bits, constant = as_integers(builder, x)
        return builder.bitcast(builder.shl(bits, constant(np.finfo(vector.dtype.name).nmant)), x.type)

    return lanewise(emit, vector)
