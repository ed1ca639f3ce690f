"""NumPy's .npy, which is mapped rather than read, and .npz, which may also hold a SciPy sparse matrix."""

import functools
import io
import math
import zipfile
from typing import IO, Any

import numpy as np
import scipy.sparse

from mercer._conventions.names import names_target
from mercer.io.errors import ReadError
from mercer.io.limits import check_declared
from mercer.io.source import Source
from mercer.io.variables import Variable, held, held_sparse, usable

_HOLDS_OBJECTS = "holds Python objects, which could run code when loaded. Save it as numbers or str."


def variables(source: Source) -> dict[str, Variable]:
    with source.binary() as stream:
        if stream.read(2) == b"PK":
            return _archive(source)
        stream.seek(0)
        shape, dtype = _header(stream, "The array", None if source.compressed else source.size)
    if dtype.hasobject:
        raise ReadError(f"The array {_HOLDS_OBJECTS}")
    if source.compressed:
        check_declared(shape, "The array", source.size)
    return usable("array", shape, dtype, functools.partial(_load, source))


def _load(source: Source) -> np.ndarray:
    if not source.compressed:
        return np.load(source.path, mmap_mode="r")
    with source.binary() as stream:
        return np.load(io.BytesIO(stream.read()))


def _header(stream: IO[bytes], what: str, size: int | None) -> tuple[tuple[int, ...], np.dtype]:
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if size is not None and not dtype.hasobject and math.prod(shape) * max(dtype.itemsize, 1) > size - stream.tell():
        raise ReadError(f"{what} has the shape {shape}, too large for its {size:,} bytes: is it truncated?")
    return shape, dtype


def _archive(source: Source) -> dict[str, Variable]:
    def load(name: str, shape: tuple[int, ...]) -> Any:
        check_declared(shape, repr(name), source.size)
        with np.load(source.path) as arrays:
            return arrays[name]

    found: dict[str, Variable] = {}
    with zipfile.ZipFile(source.path) as archive:
        members = {member.filename[:-4]: member for member in archive.infolist() if member.filename.endswith(".npy")}
        for name, member in members.items():
            with archive.open(member) as stream:
                shape, dtype = _header(stream, repr(name), member.file_size)
            if not dtype.hasobject:
                found |= usable(name, shape, dtype, functools.partial(load, name, shape))
            elif names_target(name) or len(members) == 1:
                raise ReadError(f"{name!r} {_HOLDS_OBJECTS}")
            else:
                source.note(f"Skipped {name!r}, which holds Python objects.")
    if {"format", "shape", "data"} <= set(members):
        matrix = held_sparse(scipy.sparse.load_npz(source.path), "matrix", source.size)
        return {"matrix": held(scipy.sparse.csr_array(matrix.load()))}
    return found
