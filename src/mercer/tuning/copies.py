"""The sign that some of a table's rows were copied, as by oversampling or by joining overlapping files."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from mercer._contract.arrays import dense
from mercer.preprocessing import column_kinds
from mercer.preprocessing.columns import FEATURE_KINDS
from mercer.tuning.subjects import Sign

_COPIED, _FEWEST_COPIES = 0.05, 5  # in any one class
# Distinct values. Flags are left out of the odds, since those of one category are far from independent.
_GRADED, _CONTINUOUS = 5, 20


def find_copies(X: Any, kinds: Mapping[str, str] | None, classes: np.ndarray | None) -> Sign | None:
    """Equal rows, far more of them than chance would give in columns of so many values."""
    if isinstance(X, pd.DataFrame):
        each = list(column_kinds(X, kinds).values())
        used, continuous = (X.iloc[:, np.isin(each, some)] for some in (FEATURE_KINDS, ("number", "date", "words")))
    else:
        used = continuous = X if sp.issparse(X) else X.reshape(len(X), -1)
    fingerprints = _fingerprints(used)
    is_copy = pd.Series(fingerprints).duplicated().to_numpy()
    parts = np.zeros(len(fingerprints), int) if classes is None else classes
    if (np.bincount(parts, is_copy) < np.maximum(_COPIED * np.bincount(parts), _FEWEST_COPIES)).all():
        return None
    originals = np.flatnonzero(~is_copy)
    if 10 * _chance_of_equal_rows(continuous, originals) * len(fingerprints) ** 2 / 2 > is_copy.sum():
        return None
    return Sign(None, pd.Series(fingerprints), f"{is_copy.sum():,} rows are copies of others")


def _fingerprints(X: Any) -> np.ndarray:
    """A number for each row, which equal rows share."""
    if sp.issparse(X):  # The same sum in the same order rounds alike.
        return X.sorted_indices() @ np.random.default_rng(0).random(X.shape[1])
    if isinstance(X, pd.DataFrame):
        is_number = np.array([dtype.kind in "iufb" for dtype in X.dtypes], bool)
        coded = [pd.factorize(column)[0] for _, column in X.iloc[:, ~is_number].items()]
        X = np.column_stack([X.iloc[:, is_number].to_numpy(np.float64, na_value=np.nan), *coded])
    return np.fromiter((hash(row.tobytes()) for row in (X.astype(float) if X.dtype == object else X)), np.int64)


def _chance_of_equal_rows(X: Any, rows: np.ndarray) -> float:
    """That two of these rows agree in every measurement, were those independent; or 1 if none is continuous."""
    rows, columns = rows[:: len(rows) // 5000 + 1], np.arange(X.shape[1])[:: X.shape[1] // 500 + 1]
    table = X.iloc[rows, columns] if hasattr(X, "iloc") else pd.DataFrame(dense(X[rows][:, columns]))
    shares = [column.value_counts(normalize=True, dropna=False).to_numpy() for _, column in table.items()]
    if max(map(len, shares), default=0) < min(_CONTINUOUS, len(rows)):
        return 1.0
    return float(np.prod([part @ part for part in shares if len(part) >= _GRADED]))
