"""Noticing that a model's attributes have been edited, in place too, so that nothing derived from them goes stale."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.sparse as sp

from mercer._machine.jit import jit
from mercer.kernels.base import Kernel
from mercer.kernels.points import frozen

_WORTH_HASHING, _WORTH_LOCKING = 1 << 14, 1 << 20  # bytes


def lock_large_arrays(model: Any, names: Iterable[str]) -> None:
    """To read a large array at every call would take as long as to predict a row, so it becomes read-only.

    That is a copy, since the array may be the user's own, or have views that could still write to it.
    """
    for name in names:
        value = getattr(model, name)
        if type(value) is np.ndarray and value.nbytes > _WORTH_LOCKING and value.flags.writeable:
            locked = value.copy()
            locked.flags.writeable = False
            setattr(model, name, locked)


def snapshots(values: Iterable[Any]) -> list[Any]:
    """Something small that compares equal for as long as the values are unchanged."""
    return [
        value.tobytes() if type(value) is np.ndarray and value.nbytes < _WORTH_HASHING else _snapshot(value)
        for value in values
    ]


def _snapshot(value: Any) -> Any:
    if value is None or type(value) in (float, int):
        return value
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        if value.nbytes > _WORTH_LOCKING and not value.flags.writeable:
            return _Same(value)
        data = frozen(value.T if value.flags.f_contiguous else value).view(np.uint8)
        whole = len(data) // 8 * 8
        return _hash(data[:whole].view(np.uint64)), data[whole:].tobytes()
    if isinstance(value, Kernel):
        return type(value), snapshots(vars(value).values())
    if sp.issparse(value):
        return snapshots((value.data, value.indices, value.indptr))
    return _Same(value)


class _Same:
    """An object that is used where it lies, such as a function or a list of rows: only replacing it matters."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.value is self.value


@jit
def _hash(words: np.ndarray) -> int:
    """A hash that runs at the speed of memory: it multiplies the halves of each word, salted by its position."""
    total, salt = np.uint64(0), np.uint64(0)
    for at in range(len(words)):
        salt += np.uint64(0x9E3779B97F4A7C15)
        word = words[at] + salt
        total += (word >> np.uint64(32)) * (word & np.uint64(0xFFFFFFFF)) + word
    return total  # type: ignore[return-value]
