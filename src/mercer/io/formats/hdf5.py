"""HDF5, where each dataset is a variable named by its path."""

import functools
from typing import Any

import h5py
import numpy as np

from mercer.io.errors import ReadError
from mercer.io.limits import check_declared
from mercer.io.source import Source
from mercer.io.variables import Variable, usable


def variables(source: Source) -> dict[str, Variable]:
    found: dict[str, Variable] = {}

    def visit(name: str, node: Any) -> None:
        if "pandas_type" in node.attrs:
            raise ReadError("This is a pandas HDFStore, whose layout is pandas' own. Save the table as Parquet or CSV.")
        has_values = isinstance(node, h5py.Dataset) and node.shape
        if has_values and (node.dtype != object or h5py.check_string_dtype(node.dtype)):
            found.update(usable(str(name), node.shape, node.dtype, functools.partial(_load, source, name)))

    with h5py.File(source.path, "r") as file:
        file.visititems(visit)
    return found


def _load(source: Source, name: str) -> np.ndarray:
    with h5py.File(source.path, "r") as file:
        return values(file[name], source)


def values(dataset: Any, source: Source) -> np.ndarray:
    name = repr(str(dataset.name).lstrip("/"))
    if not isinstance(dataset, h5py.Dataset) or dataset.shape is None:
        raise ReadError(f"{name} is damaged: it holds no array.")
    check_declared(dataset.shape, name, source.size)
    if dataset.external or dataset.is_virtual:
        raise ReadError(f"{name} is stored in other files, which are not opened.")
    return dataset.asstr("utf-8")[()] if h5py.check_string_dtype(dataset.dtype) else dataset[()]
