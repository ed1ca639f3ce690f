"""A model as a tree of JSON and a list of arrays, as docs/model-format.md describes."""

import dataclasses
import functools
import inspect
import math
from collections import UserList
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator

from mercer._contract.private import OUTPUT_SETTINGS, SCRATCH_ATTRIBUTES, metric_parts, own_score_estimator
from mercer._machine.threads import lazy
from mercer.io import registry
from mercer.io.errors import ModelFileError

_COLLECTIONS: dict[type, str] = {tuple: "tuple", set: "set", frozenset: "set"}


class Encoder:
    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._numbers: dict[int, int] = {}

    def encode(self, value: Any, where: str) -> Any:
        """``where`` is the way to ``value`` from the model, for messages."""
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else {"type": "float", "value": repr(value)}
        if kind is list or isinstance(value, UserList):  # as scikit-learn 1.6 holds a remainder's columns
            return [self.encode(item, f"{where}[{i}]") for i, item in enumerate(value)]
        if kind in _COLLECTIONS:
            return {"type": _COLLECTIONS[kind], "items": self.encode(list(value), where)}
        if isinstance(value, dict):
            pairs = [[self.encode(key, where), self.encode(item, f"{where}[{key!r}]")] for key, item in value.items()]
            return {"type": "dict", "items": pairs}
        if kind in (range, slice):
            return {"type": kind.__name__, "items": self.encode([value.start, value.stop, value.step], where)}
        if kind is bytes:
            return {"type": "bytes", "value": value.hex()}
        for attempt in (self._numerical, self._object, self._random, self._scorer, self._by_name):
            if node := attempt(value, where):
                return node
        raise _refusal(value, where)

    def _named(self, values: dict[str, Any], where: str) -> dict[str, Any]:
        return {name: self.encode(value, f"{where}.{name}") for name, value in values.items()}

    def _numerical(self, value: Any, where: str) -> dict[str, Any] | None:
        if isinstance(value, np.generic) and value.dtype.kind in "biufU" and value.dtype != np.longdouble:
            return {"type": "scalar", "dtype": value.dtype.str, "value": self.encode(value.item(), where)}
        if isinstance(value, np.dtype):
            return {"type": "dtype", "value": value.str}
        if isinstance(value, np.ma.MaskedArray):
            return {"type": "masked", **self._named({"data": value.data, "mask": np.ma.getmaskarray(value)}, where)}
        if scipy.sparse.issparse(value):
            matrix = value if value.format in ("csr", "csc") else value.tocsr()
            parts = self._named({part: getattr(matrix, part) for part in ("data", "indices", "indptr")}, where)
            return {"type": "sparse", "class": type(matrix).__name__, "shape": list(map(int, matrix.shape)), **parts}
        if not (isinstance(value, np.ndarray) or (hasattr(value, "to_numpy") and value.ndim == 1)):
            return None
        array = np.asarray(value)
        if array.dtype.hasobject:
            return {"type": "objects", "shape": list(array.shape), "items": self.encode(array.ravel().tolist(), where)}
        if id(array) not in self._numbers:
            self._numbers[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return {"type": "array", "number": self._numbers[id(array)]}

    def _object(self, value: Any, where: str) -> dict[str, Any] | None:
        kind = type(value)
        if not (name := registry.name_of(kind)):
            return None
        node: dict[str, Any] = {"type": "object", "class": name}
        if hasattr(value, "_asdict"):
            return node | {"parameters": self._named(value._asdict(), where)}
        if name in registry.FROM_ARGUMENTS:
            settings = vars(value) | getattr(value, "cvargs", {})
            return node | {
                "parameters": self._named({key: settings[key] for key in inspect.signature(kind).parameters}, where)
            }
        parameters = value.get_params(deep=False) if isinstance(value, BaseEstimator) else {}
        fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
        state = {field.name: getattr(value, field.name) for field in fields} | getattr(value, "__dict__", {})
        attributes = {
            key: item
            for key, item in state.items()
            if key not in (*parameters, *SCRATCH_ATTRIBUTES) and not isinstance(getattr(kind, key, None), lazy)
        }
        parameters = {key: item for key, item in parameters.items() if key not in registry.LOCAL_PARAMETERS}
        if output := attributes.pop(OUTPUT_SETTINGS, {}).get("transform"):
            node["output"] = output
        return node | {"parameters": self._named(parameters, where), "attributes": self._named(attributes, where)}

    def _random(self, value: Any, where: str) -> dict[str, Any] | None:
        if isinstance(value, np.random.RandomState):
            return {"type": "random_state", "state": self.encode(value.get_state(legacy=False), where)}
        if isinstance(value, np.random.Generator):
            return {"type": "generator", "state": self.encode(value.bit_generator.state, where)}
        if not type(value).__module__.startswith("scipy.stats"):
            return None
        name, arguments = type(value).__name__.removesuffix("_frozen").removeprefix("Standard"), ()
        if name in registry.DISTRIBUTIONS:
            keywords = {key: getattr(value, held) for key, held in registry.DISTRIBUTIONS[name].items()}
        else:
            family, arguments, keywords = (
                getattr(value, "dist", value),
                getattr(value, "args", ()),
                getattr(value, "kwds", {}),
            )
            name = getattr(family, "name", "")
            if type(family) is not type(registry.distribution_called(name)):
                return None
        parts = self._named({"arguments": list(arguments), "keywords": keywords}, where)
        return {"type": "distribution", "name": name, **parts}

    def _by_name(self, value: Any, where: str) -> dict[str, Any] | None:
        names = (name for name, listed in registry.named_values().items() if listed is value)
        return next(({"type": "named", "name": name} for name in names), None)

    def _scorer(self, value: Any, where: str) -> dict[str, Any] | None:
        """A scorer, as the arguments of ``make_scorer``."""
        if (estimator := own_score_estimator(value)) is not None:
            return {"type": "own_score", "estimator": self.encode(estimator, where)}
        if not (parts := metric_parts(value)):
            return None
        metric = parts.metric
        if registry.metric_called(getattr(metric, "__name__", "")) is not metric:
            return self.encode(metric, f"The metric of {where}")
        keywords = {"greater_is_better": parts.sign > 0, "response_method": parts.response_method, **parts.keywords}
        return {"type": "scorer", "metric": metric.__name__, "keywords": self.encode(keywords, where)}


def _refusal(value: Any, where: str) -> ModelFileError:
    if inspect.isroutine(value) or isinstance(value, functools.partial | np.ufunc):
        what = f"a Python function ({getattr(value, '__name__', 'partial')})"
        advice = "Use the built-in kernels and scorers, or pickle the model."
    elif inspect.isgenerator(value):
        what, advice = "a generator", "Give a list of what it yields instead."
    else:
        what = f"a {type(value).__module__.split('._')[0]}.{type(value).__qualname__}"
        advice = "Beside Mercer's own classes it takes the usual steps of a pipeline, which the manual lists."
    return ModelFileError(f"{where} is {what}, which cannot be saved: a model file holds no code. {advice}")
