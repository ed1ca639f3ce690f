"""MATLAB files: up to version 7 by SciPy, and version 7.3 by h5py.

Both become the same tree. A struct is a dict of cell arrays, one for each field; a cell array is an array of
objects; text is a vector of strings.
"""

import struct
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.io.matlab
import scipy.sparse

from mercer._conventions.spelling import listing
from mercer.io.errors import ReadError
from mercer.io.limits import check_declared
from mercer.io.source import Source
from mercer.io.variables import Variable, held, held_sparse

_NAMED_CELLS = 20
# Version 5's codes for the types of element, and for the classes of array.
_MATRIX, _COMPRESSED, _VALUES = 14, 15, {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_CHAR, _SPARSE, _NUMERIC, _OPAQUE = 4, 5, range(6, 16), 17


def variables(source: Source) -> dict[str, Variable]:
    with source.binary() as stream:
        if (version := scipy.io.matlab.matfile_version(stream)[0]) == 1:
            _check_elements(stream, source)
        tree = _version_7_3(source) if version == 2 else _version_5(stream, source)
    leaves = dict(leaf for name, value in tree.items() for leaf in _leaves(name, value, source))
    if skipped := [name for name, variable in leaves.items() if variable is None]:
        source.note(
            f"Skipped {listing(skipped)}: complex numbers, and MATLAB's tables, strings and dates, are not read."
        )
    return {name: variable for name, variable in leaves.items() if variable}


def _check_elements(stream: Any, source: Source) -> None:
    """SciPy trusts each element's type and each array's shape, and a wrong one can crash the process."""
    order = "<" if stream.read(128).endswith(b"IM") else ">"
    while len(tag := stream.read(8)) == 8:
        kind, size = struct.unpack(f"{order}2I", tag)
        check_declared([size // 8], "A variable", source.size)
        content = stream.read(size)
        content = zlib.decompressobj().decompress(content) if kind == _COMPRESSED else tag + content
        try:
            is_sound = _is_sound(content, order, source)
        except struct.error:
            is_sound = False
        if not is_sound:
            raise ReadError(f"The file is damaged, in the variable that ends at byte {stream.tell():,}.")
    stream.seek(0)


def _is_sound(variable: bytes, order: str, source: Source) -> bool:
    """Whether each array in a variable has a shape and the elements that its class needs, in SciPy's order."""
    at, owed, has_shape = 0, 0, True
    while at < len(variable):
        kind, size = struct.unpack_from(f"{order}2I", variable, at)
        at += 8
        if kind == _MATRIX and owed <= 0:
            if size:
                (flags,) = struct.unpack_from(f"{order}I", variable, at + 8)
                group, n_parts = flags & 0xFF, 2 if flags & 0x800 else 1  # real, and perhaps imaginary
                owed = 2 + {_CHAR: 1, _SPARSE: 2 + n_parts}.get(group, n_parts * (group in _NUMERIC))
                at, has_shape = at + 16, group == _OPAQUE
            continue
        if kind >> 16:  # Up to four bytes are packed into the tag.
            kind, size, at = kind & 0xFFFF, kind >> 16, at - 4
        if kind not in _VALUES or not (has_shape or size >= 4):
            return False
        if not has_shape and group != _SPARSE:
            check_declared(struct.unpack_from(f"{order}{size // 4}i", variable, at), "An array", source.size)
        at, owed, has_shape = at + size + -(at + size) % 8, owed - 1, True
    return owed <= 0 and at < len(variable) + 8


def _version_5(stream: Any, source: Source) -> dict[str, Any]:
    try:
        parts = [(stream, scipy.io.whosmat(stream))]
    except TypeError:  # SciPy finds no shape for a string, table or other object, and calls each one "None".
        apart = scipy.io.matlab.varmats_from_mat(stream)
        parts = [(part, [] if name == "None" else scipy.io.whosmat(part)) for name, part in apart]
    tree = {}
    for part, declared in parts:
        for name, shape, kind in declared:
            check_declared([max(shape)] if kind == "sparse" else shape, repr(name), source.size)
        for name, value in scipy.io.loadmat(part, spmatrix=False).items():
            is_nameless = name == "None" and isinstance(value, scipy.io.matlab.MatlabOpaque)
            tree[value.item()[0].decode("latin-1") if is_nameless else name] = _from_scipy(value)
    return {name: value for name, value in tree.items() if not name.startswith("__")}


def _from_scipy(value: Any) -> Any:
    if isinstance(value, scipy.io.matlab.MatlabOpaque | scipy.io.matlab.MatlabObject | scipy.io.matlab.MatlabFunction):
        return None
    if isinstance(value, np.ndarray) and value.dtype.names:
        return {field: _from_scipy(value[field]) for field in value.dtype.names}
    if isinstance(value, np.ndarray) and value.dtype == object:
        return _cells([_from_scipy(item) for item in value.flat], value.shape)
    return value


def _cells(items: list[Any], shape: tuple[int, ...]) -> np.ndarray:
    return np.fromiter(items, object, len(items)).reshape(shape)


def _version_7_3(source: Source) -> dict[str, Any]:
    import h5py

    from mercer.io.formats.hdf5 import values

    def convert(node: Any) -> Any:
        if "MATLAB_object_decode" in node.attrs:
            return None
        if "MATLAB_sparse" in node.attrs:
            parts = [values(node[part], source) if part in node else np.empty(0) for part in ("data", "ir", "jc")]
            try:
                return scipy.sparse.csc_array(tuple(parts), (int(node.attrs["MATLAB_sparse"]), len(parts[2]) - 1))
            except (ValueError, TypeError, OverflowError):  # It is complex, or its parts disagree.
                return None
        if isinstance(node, h5py.Group):
            return {field: convert(node[field]) for field in node}
        if "MATLAB_empty" in node.attrs:
            return np.empty(0)
        array = values(node, source).T  # HDF5 lists MATLAB's axes in reverse.
        if array.dtype == object:
            return _cells([convert(node.file[reference]) for reference in array.flat], array.shape)
        if node.attrs.get("MATLAB_class") == b"char":
            return np.array([row.astype("<u2").tobytes().decode("utf-16-le", "replace") for row in array])
        return array

    with h5py.File(source.path, "r") as file:
        return {str(name): convert(file[name]) for name in file if name not in ("#refs#", "#subsystem#")}


def _leaves(name: str, value: Any, source: Source) -> Iterator[tuple[str, Variable | None]]:
    """The arrays within a value, with None for what cannot be read."""
    if isinstance(value, dict):
        for field, item in value.items():
            yield from _leaves(f"{name}.{field}", item, source)
    elif value is None or (not isinstance(value, str) and value.dtype.kind not in "biufUO"):
        yield name, None
    elif scipy.sparse.issparse(value):
        yield name, held_sparse(value, name, source.size)
    elif isinstance(value, str) or not value.size:
        return
    elif value.dtype == object:
        yield from _cell_leaves(name, value, source)
    else:
        yield name, held(np.strings.rstrip(value) if value.dtype.kind == "U" else value)


def _cell_leaves(name: str, cells: np.ndarray, source: Source) -> Iterator[tuple[str, Variable | None]]:
    items = list(cells.flat)
    is_grid = cells.ndim == 2 and min(cells.shape) > 1
    if len(items) == 1 or all(item is None for item in items):
        yield from _leaves(name, items[0], source)
    elif all(isinstance(item, dict) and item.keys() == items[0].keys() for item in items):
        fields = {field: _cells([_only(item[field]) for item in items], cells.shape) for field in items[0]}
        yield from _leaves(name, fields, source)
    elif (stack := _stack(items)) is not None and not (is_grid and stack.dtype.kind == "U"):
        if is_grid and stack.ndim == 1:
            yield name, held(stack.reshape(cells.shape))
            return
        yield name, held(stack, stacked=True)
        if is_grid:  # such as people by poses
            for axis, positions in zip(("row", "column"), np.indices(cells.shape), strict=True):
                yield f"{name}.{axis}", held(positions.ravel() + 1, implied=True)
        elif stack.ndim > 1 and len(items) <= _NAMED_CELLS:
            yield from ((f"{name}{{{i}}}", held(item, implied=True)) for i, item in enumerate(items, 1))
    elif is_grid:
        for j, column in enumerate(cells.T, 1):
            yield from _cell_leaves(f"{name}{{:,{j}}}", column, source)
    else:
        for i, item in enumerate(items, 1):
            yield from _leaves(f"{name}{{{i}}}", item, source)


def _only(value: Any) -> Any:
    return value.item() if isinstance(value, np.ndarray) and value.dtype == object and value.size == 1 else value


def _stack(items: list[Any]) -> np.ndarray | None:
    """Arrays of one shape, all numbers or all single strings, along a new first axis."""
    if not all(isinstance(item, np.ndarray) and item.size and item.dtype.kind in "biufU" for item in items):
        return None
    forms = {(item.squeeze().shape, item.dtype.kind == "U") for item in items}
    shape, is_text = forms.pop()
    return None if forms or (is_text and shape) else np.stack([item.squeeze() for item in items])
