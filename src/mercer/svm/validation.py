"""Checking what users pass, without scikit-learn's overhead where the input is plainly good."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from mercer._contract.attributes import check_attributes
from mercer._contract.checking import checked_array, checked_rows, count_rows, plain_target
from mercer._machine.threads import map_row_chunks
from mercer.kernels.base import FLOATS, SHORT_TYPES, Kernel
from mercer.kernels.catalogue import as_kernel
from mercer.kernels.points import canonical
from mercer.kernels.rows import own_rows, training_rows
from mercer.kernels.sharing import remembered_for
from mercer.svm.spaces import Spaces


class Data(NamedTuple):
    X: Any
    y: np.ndarray  # targets, or positions in ``classes``
    copies: np.ndarray
    classes: np.ndarray | None
    names: Any = None  # of the columns
    functions: Any = None  # the values of Python kernels, if a search or a loop keeps them

    def spaces(self, held_out: Sequence[np.ndarray] = (), n_kernels: int = 1) -> Spaces:
        """Rows lie by class, and then by the split that holds them out, so that a fold's class is a few long runs."""
        groups = np.zeros(len(self.y), np.intp)
        for number, rows in enumerate(held_out):
            groups[rows] = number + 1
        groups = groups if self.classes is None else groups + self.y * (len(held_out) + 1)
        return Spaces(self.X, groups, n_kernels, self.functions)


class Sample(NamedTuple):
    """The rows that take part in a fit, in class order. Rows of zero weight are not among them.

    Those of several fits may lie end to end.
    """

    rows: np.ndarray
    y: np.ndarray  # targets, or positions in ``classes``
    copies: np.ndarray  # how many rows each stands for
    weights: np.ndarray  # what multiplies C: the copies, and the "balanced" factors
    segments: np.ndarray  # where each class starts, and the last ends; (0, n) without classes
    classes: np.ndarray | None = None
    class_weights: np.ndarray | None = None
    n_fits: int = 1

    @property
    def n_classes(self) -> int:
        """The segments of each fit."""
        return (len(self.segments) - 1) // self.n_fits

    @property
    def fit_edges(self) -> np.ndarray:
        return self.segments[:: self.n_classes]

    def subset(self, kept: np.ndarray) -> "Sample":
        kept = kept.nonzero()[0]
        segments = kept.searchsorted(self.segments)
        return self._replace(
            rows=self.rows[kept],
            y=self.y[kept],
            copies=self.copies[kept],
            weights=self.weights[kept],
            segments=segments,
        )


def check_rows(model: Any, X: Any, kernel: Any, reset: bool) -> Any:
    """``X`` as a finite float array or canonical CSR. A Python kernel's rows stay as they are."""
    if callable(kernel) and not (isinstance(kernel, Kernel) and kernel.needs_numbers):
        return _check_own_rows(model, X, kernel, reset)
    precomputed = isinstance(kernel, str) and kernel == "precomputed"
    if precomputed and sp.issparse(X):
        raise TypeError("Sparse precomputed kernels are not supported. Pass the matrix as a dense array.")
    X = np.asarray(X) if isinstance(X, np.memmap) else X
    # A whole matrix of kernel values is too large to convert, and so are many fingerprints.
    is_short = getattr(X, "dtype", None) in (np.uint8, np.bool_) and isinstance(X, np.ndarray)
    dtype = "numeric" if precomputed else SHORT_TYPES if is_short and as_kernel(kernel).takes_short_types else FLOATS
    X = canonical(checked_rows(model, X, reset=reset, accept_sparse="csr", dtype=dtype, ensure_all_finite=False))
    values = X if isinstance(X, np.ndarray) else X.data[:, None]
    if not all(map_row_chunks(lambda rows: np.isfinite(values[rows]).all(), values.shape)):
        assert_all_finite(X, input_name="X")
    return X


def _check_own_rows(model: Any, X: Any, kernel: Any, reset: bool) -> Any:
    """Only a table has columns to count. What the rows hold, NaN included, is the function's affair."""
    if not reset:
        check_attributes(model)
    rows = training_rows(as_kernel(kernel), X) if reset else own_rows(X)
    if len(getattr(rows, "shape", ())) == 2:
        validate_data(model, X, reset=reset, skip_check_array=True)
    elif reset:
        for stale in ("n_features_in_", "feature_names_in_"):
            vars(model).pop(stale, None)
    return rows


def check_data(model: Any, X: Any, y: Any, sample_weight: Any, task: str) -> Data:
    functions, X = remembered_for(X), check_rows(model, X, model.kernel, reset=True)
    n_samples = count_rows(X)
    if not n_samples:
        raise ValueError("X is empty: there are no rows to fit.")
    if isinstance(model.kernel, str) and model.kernel == "precomputed" and X.shape[0] != X.shape[1]:
        raise ValueError(f"Precomputed matrix must be a square matrix. Input is a {X.shape[0]}x{X.shape[1]} matrix.")
    classes = None
    if task == "outliers":
        y = np.ones(n_samples)
    elif y is None:
        raise ValueError(f"{type(model).__name__} requires y to be passed, but the target y is None.")
    elif task == "classes":
        classes, y = _encode_labels(y)
    else:
        y = _check_values(y)
    if len(y) != n_samples:
        raise ValueError(f"X and y have inconsistent numbers of samples: X has {n_samples}, but y has {len(y)}.")
    return Data(
        X, y, _check_weights(sample_weight, n_samples), classes, getattr(model, "feature_names_in_", None), functions
    )


def _encode_labels(y: Any) -> tuple[np.ndarray, np.ndarray]:
    labels = plain_target(y)
    if labels is None or (labels.dtype.kind == "f" and (labels != np.rint(labels)).any()):
        labels = column_or_1d(checked_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_classification_targets(labels)
    classes = np.unique(labels)
    return classes, np.searchsorted(classes, labels)


def _check_values(y: Any) -> np.ndarray:
    values = plain_target(y)
    if values is None or values.dtype.kind == "U":
        return column_or_1d(checked_array(y, ensure_2d=False, dtype=np.float64, input_name="y"), warn=True)
    return values.astype(np.float64, copy=False)


def _check_weights(sample_weight: Any, n_samples: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(n_samples)
    weights = np.full(n_samples, sample_weight) if np.isscalar(sample_weight) else sample_weight
    weights = checked_array(weights, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (n_samples,):
        raise ValueError(f"sample_weight and X have incompatible shapes: {weights.shape} for {n_samples} rows.")
    return weights


def take_sample(data: Data, rows: np.ndarray, class_weight: Any = None, y: Any = None, sizes: Any = None) -> Sample:
    """Those of ``rows`` that have weight. A weight of k, for a row or a class, stands for k copies.

    They may have a ``y`` of their own, and be those of several fits with the given ``sizes``.
    """
    y, copies, n_fits = data.y[rows] if y is None else y, data.copies[rows], 1 if sizes is None else len(sizes)
    factors = np.ones(1) if data.classes is None else _class_factors(class_weight, data.classes)
    keys = np.zeros(len(rows), np.intp) if data.classes is None else y
    if isinstance(class_weight, dict):
        copies = np.maximum(copies, 0) * factors[y]
    if n_fits > 1:
        keys = keys + np.repeat(np.arange(n_fits) * len(factors), sizes)
    kept = np.flatnonzero(copies > 0)
    if not len(kept):
        raise ValueError("Invalid input - all samples have zero or negative weights. Give some a non-zero weight.")
    n_keys = n_fits * len(factors)
    kept = kept[keys[kept].astype(np.min_scalar_type(n_keys)).argsort(kind="stable")]  # short keys sort in one pass
    rows, y, copies, keys = rows[kept], y[kept], copies[kept], keys[kept]
    counts = np.bincount(keys, minlength=n_keys).reshape(n_fits, -1)
    present = np.flatnonzero(counts.any(axis=0))
    segments = np.zeros(n_fits * len(present) + 1, np.int64)
    counts.take(present, axis=1).cumsum(out=segments[1:])
    if data.classes is None:
        return Sample(rows, y, copies, copies, segments, n_fits=n_fits)
    weights, factors = copies, factors[present]
    if isinstance(class_weight, str):
        totals = np.bincount(keys, copies, n_keys).reshape(n_fits, -1)
        each = totals.sum(axis=1, keepdims=True) / len(present) / np.where(totals > 0, totals, 1)
        weights, factors = copies * each.ravel()[keys], each[0, present]
    y = y if len(present) == len(data.classes) else present.searchsorted(y)
    return Sample(rows, y, copies, weights, segments, data.classes[present], factors, n_fits)


def require_two_classes(data: Data, sample: Sample) -> None:
    if data.classes is not None and len(data.classes) < 2:
        raise ValueError(f"The number of classes has to be greater than one; got 1 class: {data.classes[0]}.")
    if data.classes is not None and sample.n_classes < 2:
        raise ValueError(
            "Invalid input - all samples with positive weights belong to the same class. "
            "Check sample_weight and class_weight."
        )


def _class_factors(class_weight: Any, classes: np.ndarray) -> np.ndarray:
    if not isinstance(class_weight, dict):
        return np.ones(len(classes))
    labels = classes.tolist()
    unknown = [label for label in class_weight if label not in labels]
    if unknown and any(label not in class_weight for label in labels):
        raise ValueError(f"class_weight names {unknown}, but the classes in y are {labels}.")
    factors = np.array([class_weight.get(label, 1.0) for label in labels], float)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError(f"Class weights must be finite and not negative; got {class_weight}.")
    return factors
