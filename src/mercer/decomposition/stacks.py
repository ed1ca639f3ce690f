"""Input that is either a table or a stack of images, and the projection that the subspace models share."""

import math
import zlib
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin

from mercer._contract.attributes import check_attributes
from mercer._contract.checking import checked_array, checked_rows, require_fitted
from mercer.linalg.interruption import matmul


def as_rows(X: Any) -> tuple[Any, tuple[int, ...] | None]:
    """A stack flattened to one row for each image, and the images' shape. A table comes back as it is."""
    if not hasattr(X, "shape"):
        X = np.asarray(X)
    if len(X.shape) <= 2:
        return X, None
    return np.asarray(X).reshape(X.shape[0], int(np.prod(X.shape[1:]))), tuple(X.shape[1:])


def result_type(X: Any) -> type:
    """Results are float32 for float32 data and float64 for any other, though all arithmetic is float64."""
    return np.float32 if getattr(X, "dtype", None) == np.float32 else np.float64


def keep_if_needed(model: Any, **attributes: Any) -> None:
    """Set fitted attributes that only wild data need. The others fall back on the class's None, as old files do."""
    for name, value in attributes.items():
        if value is None:
            vars(model).pop(name, None)
        else:
            setattr(model, name, value)


def checksums(*arrays: np.ndarray) -> np.ndarray:
    """One for the values of each. What a fit derived from an array holds only until a user edits that array."""
    return np.array([zlib.crc32(np.ascontiguousarray(array, "<f8").ravel().data) for array in arrays], np.int64)


class Subspace(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A transformer whose ``components_`` have the shape of one sample each."""

    components_: np.ndarray
    _accept_sparse: Any = "csr"

    def _first_rows(self, X: Any, **options: Any) -> tuple[Any, tuple[int, ...]]:
        """Check the samples of a fit, and give the shape of one."""
        X, shape = as_rows(X)
        X = checked_rows(self, X, accept_sparse=self._accept_sparse, **options)
        return X, shape or X.shape[1:]

    def _new_rows(self, X: Any) -> Any:
        """Check samples against those of ``fit``. Whoever reads the values checks that they are finite."""
        require_fitted(self, "components_")
        X, shape = as_rows(X)
        fitted = self.components_.shape[1:]
        if shape and len(fitted) > 1 and shape != fitted:
            raise ValueError(f"The images have shape {shape}, but the model was fitted on {fitted}.")
        if X.shape == fitted and len(fitted) > 1:
            raise ValueError(f"X is one image of shape {fitted}. Pass a stack, such as X[None].")
        return checked_rows(self, X, accept_sparse=self._accept_sparse, ensure_all_finite=False, reset=False)

    @property
    def _basis(self) -> np.ndarray:
        """The components as float64 rows."""
        shape = self.components_.shape
        return self.components_.reshape(shape[0], math.prod(shape[1:])).astype(np.float64, copy=False)

    def _combine(self, scores: Any, scale: Any = 1.0, origin: Any = 0.0) -> np.ndarray:
        check_attributes(self)
        scores = checked_array(scores, ensure_min_features=0, input_name="X")
        if scores.shape[1] != self._n_features_out:
            raise ValueError(f"X has {scores.shape[1]} columns for {self._n_features_out} components.")
        samples = matmul(scores * scale, self._basis).reshape(len(scores), *self.components_.shape[1:])
        samples += origin
        return samples.astype(result_type(scores), copy=False)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = bool(self._accept_sparse)
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
