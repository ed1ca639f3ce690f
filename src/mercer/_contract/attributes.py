"""A model's fitted arrays must suit each other before compiled code reads them, since they may have been edited."""

import functools
import math
import weakref
from collections.abc import Callable, MutableSequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from mercer._contract.gate import plain, within


class _Rule(NamedTuple):
    """What an attribute must be.

    ``axes`` has a letter for each axis, and a letter is one length throughout a model: d counts features, k classes,
    s support vectors, p pairs of classes, c components or centres, t targets and n rows. A last axis ``D`` stands for
    a sample of d values in any shape, ``*`` for any further axes, and a first ``?`` lets the next one be left out.
    """

    axes: str
    dtypes: tuple[type, ...] = ()  # other real numbers become the first of these; with none, any entries will do
    optional: bool = False  # it may be None or one number


_FLOATS, _DOUBLES, _INDICES = (np.float64, np.float32), (np.float64,), (np.int64, np.int32)
_CLASSES = {"classes_": _Rule("k")}


def _rules(dtypes: tuple[type, ...], **axes: str) -> dict[str, _Rule]:
    return {name: _Rule(letters, dtypes) for name, letters in axes.items()}


# The attributes that a class, or a package's estimators, answer with. Those that a sound model may hold stale, from
# an earlier fit, are left out; NumPy checks them as it reads them.
_RULES = {
    "bayes": _CLASSES | _rules(_DOUBLES, priors_="k", means_="kd", scale_="d", coef_="kd"),
    "cluster": _CLASSES | _rules(_FLOATS, cluster_centers_="cd", class_counts_="ck") | _rules((), cluster_labels_="c"),
    "decomposition": _rules(_FLOATS, components_="cD"),
    # Users trim a PCA's components by hand, and it does not answer with its singular values.
    "PCA": _rules(_FLOATS, components_="cD", mean_="D")
    | _rules(_DOUBLES, mean_remainder_="d", anchor_="d", anchor_steps_="r", anchor_scores_="a")
    | {"factor_": _Rule("rd", _DOUBLES, optional=True), "checksums_": _Rule("h", _INDICES)},
    "RobustPCA": _rules(_FLOATS, components_="cD", singular_values_="c"),
    "KernelPCA": _rules(_FLOATS, X_fit_="nd")
    | _rules(_DOUBLES, eigenvalues_="c", gram_means_="n", eigenvectors_="nc")
    | _rules(_DOUBLES, origin_="w", weights_="wc", origin_scores_="c")
    | _rules(_INDICES, checksums_="h"),
    "FukunagaKoontz": _rules((), classes_="k", class_count_="k")
    | _rules(_FLOATS, components_="cD", mean_="D")
    | _rules(_DOUBLES, means_="kD", null_coef_="d", eigenvalues_="c"),
    "feature_selection": _rules((), support_="d", ranking_="d"),
    "filters": _CLASSES | _rules((), estimators_="k") | _rules(_DOUBLES, filter_="D"),
    "kernel_ridge": _CLASSES
    | _rules(_DOUBLES, dual_coef_="n*", feature_importances_="d")
    | _rules((), X_fit_="n*", intercept_="*"),
    "linear_model": _CLASSES | {"coef_": _Rule("?td", _FLOATS), "intercept_": _Rule("t", _FLOATS, optional=True)},
    "local": _rules((), classes_="k", class_counts_="ck", estimators_="c", directions_="sd")
    | _rules(_DOUBLES, reaches_="c", thresholds_="s")
    | _rules(_INDICES, depths_="s"),
    "preprocessing": dict.fromkeys(
        ("means_", "offset_", "spread_", "mean_", "center_", "min_", "scale_"), _Rule("d", optional=True)
    ),
    "svm": _rules(_INDICES, support_="s", n_support_="k")
    | _rules(_DOUBLES, dual_coef_="rs", intercept_="p", probA_="q", probB_="q")
    | {"normals_": _Rule("pd", _DOUBLES, optional=True)},
}
_NUMERIC_VECTORS, _ANY_VECTORS = _rules(_FLOATS, support_vectors_="sd"), _rules((), support_vectors_="s*")

# What the rules and the agreements read besides.
_CONTEXT = ("n_features_in_", "kernel_", "metric_", "multilabel_", "covariances_")
_ALTERED = "Was it altered after its fit?"
_MOST_WATCHED = 1 << 20  # bytes; beside the work on more, a fresh check is nothing


class _Pass:
    """What an object held when it passed, so that a prediction of one row need not pay for the whole check."""

    def __init__(self, held: dict[str, Any], names: set[str], watched: list[np.ndarray]) -> None:
        self.size = len(held)
        self.parts = [(name, held[name], getattr(held[name], "shape", None)) for name in names & held.keys()]
        self.contents = [(array, array.tobytes()) for array in watched]
        # A linear SVM predicts by its normals alone, and its support vectors may be a thousand times as large.
        unread = () if held.get("normals_") is None else ("support_vectors_",)
        self.tests = [_watch(value, name) for name, value, _ in self.parts if sp.issparse(value) and name not in unread]

    def stands(self, held: dict[str, Any]) -> bool:
        """An array can be replaced, reshaped or written to without notice."""
        for name, value, shape in self.parts:
            if held.get(name) is not value or (shape is not None and held[name].shape != shape):
                return False
        for array, contents in self.contents:
            if array.tobytes() != contents:
                return False
        return len(held) == self.size and (not self.tests or all(test() for test in self.tests))


def _watch(matrix: Any, name: str) -> Callable[[], bool]:
    """A test of whether a sparse matrix is still plain."""
    if matrix.format != "csr" or matrix.indices.nbytes + matrix.indptr.nbytes > _MOST_WATCHED:
        return lambda: plain(matrix, name) is matrix
    passed = _Pass(vars(matrix), {"data", "indices", "indptr"}, [matrix.indices, matrix.indptr])
    return lambda: passed.stands(vars(matrix))


# By the model's id, since a subclass need not be hashable: its pass, its columns, and what removes the entry with it.
_passes: dict[int, tuple[_Pass, int | None, Any]] = {}


@functools.lru_cache(256)
def _package(kind: type) -> str:
    """Whose rules a class follows, a user's subclass included. Model files also hold scikit-learn's scalers."""
    for base in kind.__mro__:
        library, package, *_ = *base.__module__.split("."), ""
        if (library == "mercer" and package in _RULES) or (library, package) == ("sklearn", "preprocessing"):
            return base.__name__ if base.__name__ in _RULES else package
    return ""


def check_attributes(model: Any) -> int | None:
    """Raise a ``ValueError`` unless a model's fitted arrays suit each other; else give the columns that they expect.

    An array that holds sound values in a form that compiled code cannot read is replaced by a plain copy.
    """
    known = _passes.get(id(model))
    if known is not None and known[0].stands(model.__dict__):
        return known[1]
    package, held = _package(model.__class__), getattr(model, "__dict__", None)
    if not package or not held:
        return None
    rules, kernel = _RULES[package], held.get("kernel_")
    takes_objects = not getattr(kernel, "needs_numbers", True)
    if package == "svm" and kernel is not None:
        rules = rules | (_ANY_VECTORS if takes_objects else _NUMERIC_VECTORS)
    if package == "svm" and hasattr(model, "decision_function_shape"):  # a regressor's subclass may have its own
        rules = rules | _CLASSES
    lengths = _lengths(model, rules)
    try:
        fault = package in _AGREEMENTS and len(lengths) > 1 and _AGREEMENTS[package](model, lengths)
    except (AttributeError, KeyError, TypeError) as error:
        fault = f"are incomplete ({error})"
    if fault:
        raise ValueError(f"The arrays of this {type(model).__name__} {fault}. {_ALTERED}")
    watched = [held[name] for name in _watched(package, kernel) if name in held]
    can_grow = takes_objects or any(isinstance(held.get(name), MutableSequence) for name in rules)
    if not can_grow and sum(array.nbytes for array in watched) <= _MOST_WATCHED:
        key, forget = id(model), _passes.pop
        owner = weakref.ref(model, lambda _: forget(key, None))
        _passes[key] = _Pass(held, {*rules, *_CONTEXT}, watched), lengths.get("d"), owner
    return lengths.get("d")


def _watched(package: str, kernel: Any) -> tuple[str, ...]:
    """The arrays whose values an agreement judges."""
    if package == "svm":
        return ("n_support_", "support_") if kernel is None else ("n_support_",)
    return ("cluster_centers_",) if package == "cluster" else ()


def _shape(value: Any) -> tuple[int, ...]:
    if hasattr(value, "shape"):
        return tuple(value.shape)
    return (len(value),) if hasattr(value, "__len__") else ()


def _lengths(model: Any, rules: dict[str, _Rule]) -> dict[str, int]:
    """The length of each lettered axis."""
    held, owner = vars(model), type(model).__name__
    lengths = {"d": held["n_features_in_"]} if "n_features_in_" in held else {}
    owner += f" of {lengths['d']} columns" if lengths else ""
    for name, (axes, dtypes, optional) in rules.items():
        value = held.get(name)
        if name not in held or (optional and (value is None or np.isscalar(value))):
            continue
        if dtypes and value is not None:
            value = held[name] = _numbers(value, name, dtypes)
        elif sp.issparse(value):
            plain(value, name)  # for its check alone: a callable kernel gets the user's own rows
        shape = found = _shape(value)
        if axes[0] == "?":
            axes, shape = axes[1:], (1, *shape) if len(shape) == len(axes) - 2 else shape
        if axes[-1] == "*":
            axes, shape = axes[:-1], shape[: len(axes) - 1]
        elif axes[-1] == "D" and len(shape) >= len(axes):
            axes, shape = axes[:-1] + "d", (*shape[: len(axes) - 1], math.prod(shape[len(axes) - 1 :]))
        if optional and not shape:
            continue
        if len(shape) != len(axes) or any(lengths.setdefault(a, n) != n for a, n in zip(axes, shape, strict=True)):
            raise ValueError(f"The shape of {name}, {found}, does not fit the rest of this {owner}. {_ALTERED}")
    return lengths


def _numbers(value: Any, name: str, dtypes: tuple[type, ...]) -> Any:
    if sp.issparse(value) and name in ("support_vectors_", "dual_coef_", "normals_", "X_fit_"):
        value = plain(value, name).tocsr()
    else:
        value = plain(np.asarray(value))
    if value.dtype.kind not in ("iu" if dtypes is _INDICES else "biuf"):
        raise ValueError(f"{name} must hold {'integers' if dtypes is _INDICES else 'real numbers'}, not {value.dtype}.")
    return value if value.dtype in dtypes else value.astype(dtypes[0])


_NOT_ITS_CLASSES = "do not fit its classes"


def _svm_fault(model: Any, lengths: dict[str, int]) -> str | None:
    k = lengths.get("k", 0)
    counts, n_pairs = model.n_support_.tolist(), k * (k - 1) // 2 or 1
    if not k or min(counts) < 0 or sum(counts) != lengths.get("s"):
        return f"{_NOT_ITS_CLASSES}: n_support_ must count the support vectors of each"
    if lengths.get("r") != (k - 1 or 1) or lengths.get("p") != n_pairs or lengths.get("q", 0) not in (0, n_pairs):
        return f"{_NOT_ITS_CLASSES}: the shape of dual_coef_, intercept_ or probA_ is wrong for {k} of them"
    if model.kernel_ is None and not within(model.support_, lengths.get("d", 0)):
        return "do not fit its precomputed kernel: support_ must index the matrix's columns"
    return None


def _linear_fault(model: Any, lengths: dict[str, int]) -> str | None:
    if not hasattr(model, "multilabel_"):
        return None
    k = lengths["k"]
    return None if k and lengths["t"] == (k if k > 2 or model.multilabel_ else 1) else _NOT_ITS_CLASSES


def _kernel_ridge_fault(model: Any, lengths: dict[str, int]) -> str | None:
    if metric := getattr(model, "metric_", None):
        d, square = lengths["d"], None if metric.mixing is None else metric.mixing.shape
        is_whole = metric.knots.shape == metric.heights.shape and metric.knots.shape[:1] == metric.warped.shape
        fits = is_whole and metric.scales.shape == (d,) and square in (None, (d, d)) and within(metric.warped, d)
        if not fits:
            return "do not fit its columns: a shape in metric_ is wrong"
        ridges = getattr(ridge := getattr(model, "ridge_", None), "estimators_", [ridge] if ridge else [])
        return _linear_fault(model, lengths | {"t": math.prod(ridges[0].dual_coef_.shape[1:])}) if ridges else None
    if not hasattr(model, "n_centres") or "n" not in lengths:
        return None
    columns, targets = _shape(model.X_fit_)[1:], model.dual_coef_.shape[1:]
    if len(columns) == 1 and columns != (lengths.get("d", columns[0]),):
        return "do not fit its columns: the shape of X_fit_ is wrong"
    if _shape(model.intercept_) not in ((), targets):
        return "do not fit its targets: the shape of dual_coef_ or intercept_ is wrong"
    return _linear_fault(model, lengths | {"t": math.prod(targets)})


def _bayes_fault(model: Any, lengths: dict[str, int]) -> str | None:
    size = np.count_nonzero(model.scale_)
    fits = all(part.axes.shape == (size, *part.variances.shape) for part in model.covariances_)
    return None if fits and len(model.covariances_) in (1, lengths["k"]) else f"{_NOT_ITS_CLASSES} and covariances_"


def _bank_fault(model: Any, lengths: dict[str, int]) -> str | None:
    sizes = {check_attributes(one) for one in model.estimators_}
    fits = sizes == {lengths.get("d")} and len({one.filter_.shape for one in model.estimators_}) == 1
    return None if fits else f"{_NOT_ITS_CLASSES}: each needs a filter_ of the images' shape"


def _cluster_fault(model: Any, lengths: dict[str, int]) -> str | None:
    centres = model.cluster_centers_
    return None if len(centres) and np.isfinite(centres).all() else "lack finite cluster_centers_"


def _all_or_none(model: Any, *names: str) -> bool:
    return len({name in vars(model) for name in names}) == 1


def _pca_fault(model: Any, lengths: dict[str, int]) -> str | None:
    n_checksums = lengths["a"] + 1 if "a" in lengths else int(model.anchor_ is not None)
    fits = _all_or_none(model, "anchor_", "anchor_steps_", "checksums_") and lengths.get("h", 0) == n_checksums
    return None if fits else "do not fit its anchor_, which needs anchor_steps_, and checksums_ for anchor_scores_"


def _kernel_pca_fault(model: Any, lengths: dict[str, int]) -> str | None:
    if not _all_or_none(model, "origin_", "weights_", "origin_scores_", "checksums_"):
        return "are incomplete: origin_, weights_, origin_scores_ and checksums_ go together"
    fits = "w" not in lengths or (lengths["w"], lengths["h"]) == (lengths["d" if model._is_linear() else "n"], 3)
    return None if fits else "do not fit its kernel: the shape of weights_ or checksums_ is wrong"


# What shapes alone do not show.
_AGREEMENTS = {
    "KernelPCA": _kernel_pca_fault,
    "PCA": _pca_fault,
    "bayes": _bayes_fault,
    "cluster": _cluster_fault,
    "filters": _bank_fault,
    "kernel_ridge": _kernel_ridge_fault,
    "linear_model": _linear_fault,
    "local": lambda _, lengths: None if lengths["s"] + 1 == lengths["c"] else "need a split between each two cells",
    "svm": _svm_fault,
}
