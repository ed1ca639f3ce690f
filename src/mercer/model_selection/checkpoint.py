"""Finished cells on disk, under a fingerprint of everything that could change them."""

import contextlib
import inspect
import json
import os
import sys
import types
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
import sklearn
from joblib.hashing import NumpyHasher

import mercer
from mercer.model_selection.job import Job, Records

_INSTALLED = {"mercer", "numpy", "pandas", "pyarrow", "scipy", "sklearn", *sys.stdlib_module_names}


class _Fingerprint(NumpyHasher):
    """Hashes users' functions and classes by what they do. Pickle would take their names alone."""

    def __init__(self) -> None:
        super().__init__("sha256", coerce_mmap=True)
        self.visited: set[int] = set()

    def save(self, thing: Any) -> None:
        if isinstance(thing, types.ModuleType):
            thing = thing.__name__
        elif type(thing).__name__ in ("DataFrame", "Series") and hasattr(thing, "iloc"):
            # Their pickles hold caches, which change with use.
            import pandas

            frame = pandas.DataFrame(thing)
            thing = repr(frame.dtypes.to_dict()), pandas.util.hash_pandas_object(frame).to_numpy()
        elif sp.issparse(thing):
            entries = thing.tocoo()
            thing = entries.shape, entries.coords, entries.data
        elif isinstance(thing, types.CodeType):
            thing = thing.co_code, thing.co_consts, thing.co_names
        elif isinstance(thing, types.FunctionType | type) and thing.__module__.split(".")[0] not in _INSTALLED:
            seen = id(thing) in self.visited
            self.visited.add(id(thing))
            thing = thing.__qualname__ if seen else _behaviour(thing)
        super().save(thing)


def _behaviour(thing: Any) -> Any:
    if isinstance(thing, type):
        members = {
            name: getattr(value, "fget", getattr(value, "__func__", value)) for name, value in vars(thing).items()
        }
        # Python and scikit-learn keep caches of their own in a class, under names with two underscores at each end.
        plain, changeable = types.FunctionType | str | int | float | tuple, list | dict | set | np.ndarray
        kept = {
            name: value
            for name, value in members.items()
            if isinstance(value, plain) or (isinstance(value, changeable) and not name.endswith("__"))
        }
        return thing.__qualname__, thing.__bases__, kept
    nonlocals = inspect.getclosurevars(thing).nonlocals
    used = _looked_up(thing.__globals__ | dict(nonlocals), _names(thing.__code__).union(nonlocals), set())
    return thing.__code__, thing.__defaults__, thing.__kwdefaults__, used


def _looked_up(namespace: dict[str, Any], names: set[str], seen: set[str]) -> dict[str, Any]:
    """The variables that code with these names could read, also through the user's own modules."""
    found = {name: namespace[name] for name in names if name in namespace}
    for name, value in found.items():
        if isinstance(value, types.ModuleType) and value.__name__.split(".")[0] not in _INSTALLED | seen:
            found[name] = _looked_up(vars(value), names, seen | {value.__name__})
    return found


def _names(code: types.CodeType) -> set[str]:
    inner = (constant for constant in code.co_consts if isinstance(constant, types.CodeType))
    return set(code.co_names).union(*map(_names, inner))


def _written(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {"array": value.ravel().tolist(), "dtype": value.dtype.str, "shape": value.shape}
    return float(value)


def _read(entry: dict[str, Any]) -> Any:
    is_array = entry.keys() == {"array", "dtype", "shape"}
    return np.array(entry["array"], entry["dtype"]).reshape(entry["shape"]) if is_array else entry


class Checkpoint:
    """A file of JSON lines, one for each finished task. A line cut off by a kill is done again."""

    def __init__(self, folder: str | os.PathLike[str], job: Job) -> None:
        if job.keeps_models:
            raise ValueError("A checkpoint holds scores and no models, so it cannot serve return_estimator=True.")
        try:
            name = _Fingerprint().hash((mercer.__version__, sklearn.__version__, vars(job)))
        except Exception as error:
            raise ValueError(
                f"This search cannot be checkpointed, as its settings cannot be hashed: {error}"
            ) from error
        Path(folder).mkdir(parents=True, exist_ok=True)
        self.file = Path(folder) / f"search-{name[:32]}.jsonl"
        self.file.touch()

    def read(self) -> Records:
        records: Records = {}
        for line in self.file.read_bytes().splitlines():
            with contextlib.suppress(ValueError):
                records |= {
                    (candidate, split): record for candidate, split, record in json.loads(line, object_hook=_read)
                }
        return records

    def add(self, records: Records) -> None:
        # A failure may have been a passing one, such as a full disk, so it is not remembered.
        entries = [[*cell, record] for cell, record in records.items() if record["fit_error"] is None]
        # Nor is what JSON cannot hold, such as sparse predictions.
        with self.file.open("a") as stream, contextlib.suppress(TypeError):
            stream.write("\n" + json.dumps(entries, default=_written))
