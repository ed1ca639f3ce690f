"""From a model file's tree back to the model. Only what the registry lists is constructed."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.sparse

from mercer._contract.attributes import check_attributes
from mercer._contract.gate import plain
from mercer._contract.private import parameters_for_this_release, settle_loaded_step
from mercer.io import registry
from mercer.io.errors import ModelFileError

Node = dict[str, Any]
_COLLECTIONS: dict[str, Callable[[list[Any]], Any]] = {
    "tuple": tuple,
    "set": set,
    "dict": dict,
    "range": lambda items: range(*items),
    "slice": lambda items: slice(*items),
}
_VALUES: dict[str, Callable[[Any], Any]] = {
    "float": float,
    "bytes": bytes.fromhex,
    "dtype": lambda value: np.dtype(str(value)),
}
_SPARSE = ("csr_array", "csr_matrix", "csc_array", "csc_matrix")
# The fitted attributes that each version of the format added, and what an older file's model means by lacking them.
_ADDED: dict[str, dict[int, dict[str, Any]]] = {
    "mercer.preprocessing.TableEncoder": {2: {"units_": {}, "words_": {}, "latest_": {}}},
    "mercer.tuning.TunedModel": {2: {"class_shares_": None, "score_unit_": 1.0}},
}


class Decoder:
    """A node of type ``x`` that is in neither table above is read by the method ``_read_x``."""

    def __init__(self, read_array: Callable[[int], np.ndarray], version: int) -> None:
        self._array, self._version = functools.cache(read_array), version

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        if node["type"] in _VALUES:
            return _VALUES[node["type"]](node["value"])
        if node["type"] in _COLLECTIONS:
            return _COLLECTIONS[node["type"]](self.decode(node["items"]))
        return _known(getattr(self, f"_read_{node['type']}", None), node["type"])(node)

    def _read_scalar(self, node: Node) -> Any:
        dtype, value = np.dtype(str(node["dtype"])), self.decode(node["value"])
        is_plain = dtype.kind in "biufU" and isinstance(value, int | float | str)
        return _known(dtype.type if is_plain else None, node["dtype"])(value)

    def _read_array(self, node: Node) -> np.ndarray:
        return self._array(node["number"])

    def _read_objects(self, node: Node) -> np.ndarray:
        return np.fromiter(self.decode(list(node["items"])), object, len(node["items"])).reshape(node["shape"])

    def _read_masked(self, node: Node) -> np.ma.MaskedArray:
        return np.ma.MaskedArray(self._any_array(node["data"]), self._read_array(node["mask"]))

    def _any_array(self, node: Node) -> np.ndarray:
        return self._read_objects(node) if node["type"] == "objects" else self._read_array(node)

    def _read_sparse(self, node: Node) -> Any:
        kind = _known(getattr(scipy.sparse, node["class"]) if node["class"] in _SPARSE else None, node["class"])
        parts = tuple(self._read_array(node[part]) for part in ("data", "indices", "indptr"))
        with _refusals():
            matrix = kind(parts, tuple(node["shape"]))
            plain(matrix, "An attribute")  # for its check alone: a sound matrix comes back as it was saved
        return matrix

    def _read_object(self, node: Node) -> Any:
        kind = registry.class_called(node["class"])
        if local := {*node["parameters"], *node.get("attributes", ())}.intersection(registry.LOCAL_PARAMETERS):
            raise ModelFileError(f"The file sets {local.pop()!r}, which no model file holds.")
        parameters = {name: self.decode(value) for name, value in node["parameters"].items()}
        try:
            parameters = parameters_for_this_release(kind, parameters)
        except ValueError as error:
            raise ModelFileError(str(error)) from None
        # A dataclass is stored as it was after its __post_init__, which must not run again.
        is_record = hasattr(kind, "__dataclass_fields__") and not parameters
        value = object.__new__(kind) if is_record else kind(**parameters)
        for name, attribute in node.get("attributes", {}).items():
            if name.startswith("__") or callable(getattr(kind, name, None)):
                raise ModelFileError(f"The file would replace the method {name!r} of {node['class']}.")
            object.__setattr__(value, name, self.decode(attribute))
        for version, added in _ADDED.get(node["class"], {}).items():
            if version > self._version and hasattr(value, "n_features_in_"):  # It is fitted.
                vars(value).update(copy.deepcopy(added))
        with _refusals():
            check_attributes(value)
            settle_loaded_step(value)
        return value.set_output(transform=node["output"]) if "output" in node else value

    def _bits(self, node: Node) -> tuple[Any, Node]:
        state = self.decode(node["state"])
        name = state["bit_generator"]
        return _known(getattr(np.random, name) if name in registry.BIT_GENERATORS else None, name)(), state

    def _read_random_state(self, node: Node) -> np.random.RandomState:
        bits, state = self._bits(node)
        random_state = np.random.RandomState(bits)
        random_state.set_state(state)  # type: ignore[arg-type]
        return random_state

    def _read_generator(self, node: Node) -> np.random.Generator:
        bits, state = self._bits(node)
        bits.state = state
        return np.random.Generator(bits)

    def _read_distribution(self, node: Node) -> Any:
        family = _known(registry.distribution_called(node["name"]), node["name"])
        return family(*self.decode(list(node["arguments"])), **self.decode(node["keywords"]))

    def _read_named(self, node: Node) -> Any:
        return _known(registry.named_values().get(node["name"]), node["name"])

    def _read_own_score(self, node: Node) -> Any:
        from sklearn.metrics import check_scoring

        return check_scoring(self.decode(node["estimator"]))

    def _read_scorer(self, node: Node) -> Any:
        from sklearn.metrics import make_scorer

        return make_scorer(
            _known(registry.metric_called(node["metric"]), node["metric"]), **self.decode(node["keywords"])
        )


@contextlib.contextmanager
def _refusals() -> Iterator[None]:
    """For checks that a model fails if it was edited, before or after it was saved."""
    try:
        yield
    except ValueError as error:
        raise ModelFileError(f"The model is damaged ({error}).") from error


def _known(found: Any, name: str) -> Any:
    if found is None:
        raise ModelFileError(f"The file holds a {name!r}, which this release of Mercer does not load.")
    return found
