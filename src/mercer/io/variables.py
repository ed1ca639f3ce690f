"""The named arrays of a file."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mercer._contract.gate import plain
from mercer.io.errors import ReadError
from mercer.io.limits import check_declared


class Variable(NamedTuple):
    """An array of numbers, or a vector of text, that is loaded only if it is chosen."""

    shape: tuple[int, ...]
    load: Callable[[], Any]
    stacked: bool = False  # made of cells, one for each sample, along the first axis
    implied: bool = False  # another view of the file, used only when it is asked for by name

    @property
    def sides(self) -> tuple[int, ...]:
        return tuple(length for length in self.shape if length != 1)


def held(array: Any, **traits: bool) -> Variable:
    return Variable(array.shape, lambda: array, **traits)


def held_sparse(matrix: Any, name: str, file_size: int) -> Variable:
    check_declared([max(matrix.shape)], f"A side of {name!r}", file_size)
    try:
        return held(plain(matrix, repr(name)))
    except ValueError as error:
        raise ReadError(str(error)) from None


def usable(name: str, shape: tuple[int, ...], dtype: np.dtype, load: Callable[[], Any]) -> dict[str, Variable]:
    """An array as variables: itself, each field of its records, or none if it is empty or of another type."""
    if dtype.names:
        found: dict[str, Variable] = {}
        for field in dtype.names:
            load_field = functools.partial(lambda field: load()[field], field)
            found |= usable(f"{name}.{field}", shape + dtype[field].shape, dtype[field].base, load_field)
        return found
    variable = Variable(shape, load)
    is_usable = dtype.kind in "biuf" or (dtype.kind in "USTO" and len(variable.sides) <= 1)
    return {name: variable} if is_usable and shape and 0 not in shape else {}
