"""Arithmetic that is recorded instead of done, so that a graph can be written as a formula.

A tensor's first axis counts the rows, and its ``shape`` gives that axis as 1. Arrays and numbers mix with tensors as
constants. Each operation is named as in ONNX.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

TEXT = np.dtype(object)
_serials = itertools.count()
_BATCH_VALUES = 1 << 18  # in a batch's largest tensor, which then stays in the cache


class Tensor:
    """The result of one operation. ``loops`` has the counter of each loop within which it varies."""

    __array_ufunc__ = None  # so that an array times a tensor reaches __rmul__

    def __init__(self, op: str, inputs: Sequence["Tensor"], shape: Sequence[int], dtype: Any, **settings: Any) -> None:
        self.op, self.inputs, self.settings, self.serial = op, inputs, settings, next(_serials)
        self.shape, self.dtype = tuple(shape), np.dtype(dtype)
        self.loops: frozenset[Tensor] = frozenset().union(*(one.loops for one in inputs))

    @property
    def width(self) -> int:
        return self.shape[-1]

    @property
    def T(self) -> "Tensor":
        return Tensor("Transpose", [self], self.shape[::-1], self.dtype)

    def astype(self, dtype: Any) -> "Tensor":
        return self if self.dtype == dtype else Tensor("Cast", [self], self.shape, dtype)

    def take(self, positions: Any, axis: int = 1) -> "Tensor":
        positions = positions if isinstance(positions, Tensor) else constant(positions, np.int64)
        shape = (*self.shape[:axis], *positions.shape, *self.shape[axis + 1 :])
        return Tensor("Gather", [self, positions], shape, self.dtype, axis=axis)

    def columns(self, start: int, stop: int) -> "Tensor":
        if (start, stop) == (0, self.width):
            return self
        limits = [constant([number], np.int64) for number in (start, stop, 1)]
        return Tensor("Slice", [self, *limits], (1, stop - start), self.dtype)

    def reshape(self, *shape: int) -> "Tensor":
        """Give each row this shape."""
        return Tensor("Reshape", [self, constant([-1, *shape], np.int64)], (1, *shape), self.dtype)

    def _reduce(self, op: str, axis: int, keep: bool, dtype: Any = None) -> "Tensor":
        shape = (*self.shape[:axis], *[1] * keep, *self.shape[axis + 1 :])
        return Tensor(op, [self], shape, dtype or self.dtype, axis=axis, keepdims=int(keep))

    def sum(self, axis: int = 1, keep: bool = True) -> "Tensor":
        return self._reduce("ReduceSum", axis, keep)

    def max(self, axis: int = 1, keep: bool = True) -> "Tensor":
        return self._reduce("ReduceMax", axis, keep)

    def min(self) -> "Tensor":
        return self._reduce("ReduceMin", 1, True)

    def nonzero(self) -> "Tensor":
        """The positions of the true entries, in a line for each axis."""
        return Tensor("NonZero", [self], (len(self.shape), 1), np.int64)

    def argmax(self) -> "Tensor":
        """A column of positions, each the first among equals."""
        return self._reduce("ArgMax", 1, True, np.int64)

    def __matmul__(self, matrix: Any) -> "Tensor":
        operands = _alike([self, matrix])
        return Tensor("MatMul", operands, (1, operands[1].width), self.dtype)

    def __add__(self, other: Any) -> "Tensor":
        return apply("Add", self, other)

    def __sub__(self, other: Any) -> "Tensor":
        return apply("Sub", self, other)

    def __rsub__(self, other: Any) -> "Tensor":
        return apply("Sub", other, self)

    def __mul__(self, other: Any) -> "Tensor":
        return apply("Mul", self, other)

    def __truediv__(self, other: Any) -> "Tensor":
        return apply("Div", self, other)

    def __rtruediv__(self, other: Any) -> "Tensor":
        return apply("Div", other, self)

    def __pow__(self, exponent: int) -> "Tensor":
        """A whole power, by squaring, which is far quicker than the operator."""
        if exponent < 2:
            return self if exponent else self * 0 + 1
        half = self ** (exponent // 2)
        return half * half * self if exponent % 2 else half * half

    def __neg__(self) -> "Tensor":
        return apply("Neg", self)

    def __abs__(self) -> "Tensor":
        return apply("Abs", self)

    def __invert__(self) -> "Tensor":
        return apply("Not", self)

    def __gt__(self, other: Any) -> "Tensor":
        return apply("Greater", self, other, dtype=bool)

    def __lt__(self, other: Any) -> "Tensor":
        return apply("Less", self, other, dtype=bool)

    def equals(self, other: Any) -> "Tensor":
        return apply("Equal", self, other, dtype=bool)

    __radd__, __rmul__ = __add__, __mul__


def constant(value: Any, dtype: Any = np.float64) -> Tensor:
    array = np.asarray(value, dtype)
    return Tensor("Constant", [], array.shape, array.dtype, value=array)


def _alike(operands: Sequence[Any]) -> list[Tensor]:
    dtype = next((one.dtype for one in operands if isinstance(one, Tensor)), np.float64)
    return [one if isinstance(one, Tensor) else constant(one, dtype) for one in operands]


def apply(op: str, *operands: Any, dtype: Any = None, **settings: Any) -> Tensor:
    """An operation that broadcasts its operands. Constants take the type of the tensors."""
    inputs = _alike(operands)
    return Tensor(op, inputs, np.broadcast_shapes(*(one.shape for one in inputs)), dtype or inputs[0].dtype, **settings)


def where(condition: Tensor, then: Any, otherwise: Any) -> Tensor:
    choices = _alike([then, otherwise])
    return apply("Where", condition, *choices, dtype=choices[0].dtype)


def is_nan(x: Tensor) -> Tensor:
    return ~x.equals(x)


def at_most(x: Tensor, limit: Any) -> Tensor:
    """NaN stays NaN, which runtimes do not agree on for ``Min``."""
    return where(x > limit, limit, x)


def clip(x: Tensor, low: Any, high: Any) -> Tensor:
    return at_most(where(x < low, low, x), high)


def join(blocks: Sequence[Tensor]) -> Tensor:
    """Side by side, in double unless they have one type."""
    blocks = [block for block in blocks if block.width]
    if len({block.dtype for block in blocks}) > 1:
        blocks = [block.astype(np.float64) for block in blocks]
    shape = (*blocks[0].shape[:-1], sum(block.width for block in blocks))
    return blocks[0] if len(blocks) == 1 else Tensor("Concat", blocks, shape, blocks[0].dtype, axis=-1)


def unless(faults: Tensor, message: str, x: Tensor) -> Tensor:
    """``x``, but the run fails if there is any fault.

    ONNX cannot raise an error, so a fault reads past the end of a table, in a node whose name is the message.
    """
    count = Tensor("ReduceSum", [faults.astype(np.int64)], (), np.int64, keepdims=0)
    return x * Tensor("Gather", [constant([1], x.dtype), count], (), x.dtype, name=message)


def ancestry(tensors: Iterable[Tensor], after: int = -1) -> list[Tensor]:
    """These and all that they are computed from, in order; or only those made after a serial number."""
    found, waiting = set(), list(tensors)
    while waiting:
        if (tensor := waiting.pop()) not in found and tensor.serial > after:
            found.add(tensor)
            waiting += [*tensor.inputs, *tensor.settings.get("body", ())]
    return sorted(found, key=lambda tensor: tensor.serial)


def in_batches(function: Callable[[Tensor], Tensor], rows: Tensor, fewest: int = 1) -> Tensor:
    """``function(rows)`` for a matrix, on few enough rows at a time that memory does not grow with their number."""
    count = Tensor("Shape", [rows], (2,), np.int64).take(0, axis=0)
    counter, limit = Tensor("Counter", [], (), np.int64), constant(1, np.int64)
    counter.loops = frozenset([counter])
    # A loop's results must have one shape, so the batches are equal, and the last is filled with copies.
    n_batches = apply("Max", (count + limit - 1) / limit, 1)
    size = (count + n_batches - 1) / n_batches
    places = Tensor("Range", [constant(0, np.int64), size, constant(1, np.int64)], (1,), np.int64)
    result = function(batch := rows.take(apply("Min", places + counter * size, count - 1), axis=0))
    body = [one for one in ancestry([result], counter.serial) if counter in one.loops]
    # A loop within this one bounds its own tensors.
    widest = max(math.prod(one.shape) for one in body if one.loops <= result.loops)
    if widest <= 2 * rows.width:  # No loop is needed after all.
        batch.op, batch.inputs, batch.settings = "Identity", [rows], {}
        for one in body:
            one.loops -= {counter}
        return result
    limit.settings["value"] = np.array(max(_BATCH_VALUES // widest, fewest), np.int64)
    # The condition is always true. It reads what the body does, for tools that order nodes by their own inputs alone.
    outside = dict.fromkeys(one for own in body for one in own.inputs if one.inputs and one.loops <= rows.loops)
    goes_on = sum((Tensor("Size", [one], (), np.int64) for one in outside), count) > -1
    loop = Tensor("Loop", [n_batches, goes_on], result.shape, result.dtype, body=(counter, result))
    loop.loops |= result.loops - {counter}
    limits = constant([0], np.int64), count.reshape(), constant([0], np.int64)
    return Tensor("Slice", [loop.reshape(result.width), *limits], result.shape, result.dtype)


def interpolate(x: Tensor, knots: Sequence[np.ndarray], values: Sequence[np.ndarray]) -> Tensor:
    """``np.interp`` of each column, with its own knots and values."""
    most = 1 << max(map(len, knots)).bit_length()
    starts, heights, slopes = np.full((len(knots), most), np.inf), *np.zeros((2, len(knots), most))
    for column, (own, own_values) in enumerate(zip(knots, values, strict=True)):
        starts[column, : len(own)], heights[column, : len(own)] = own, own_values
        np.divide(np.diff(own_values), steps := np.diff(own), out=slopes[column, : len(own) - 1], where=steps > 0)
    x = clip(x.astype(np.float64), starts[:, 0], [own[-1] for own in knots])
    table, place = constant(starts.ravel()), constant(most * np.arange(len(knots)), np.int64)
    for power in reversed(range(most.bit_length() - 1)):  # a binary search for the last knot that is not above x
        further = place + 2**power
        place = where(apply("LessOrEqual", table.take(further, 0), x, dtype=bool), further, place)
    return constant(heights.ravel()).take(place, 0) + constant(slopes.ravel()).take(place, 0) * (
        x - table.take(place, 0)
    )
