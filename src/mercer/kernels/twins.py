"""Finding rows that are equal, as they often are in tables of categories and counts."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from mercer._machine.threads import map_row_chunks

_FEWEST_ROWS = 2500
_WIDEST = 1 << 20  # columns
_FEWEST_SEEN = 6  # repeats in the sample; if a twentieth of the rows repeat another, it should hold seven


def first_twins(X: Any) -> np.ndarray | None:
    """For each row, an equal one that stands for them all; or None where a sample shows few repeats."""
    if X.shape[0] < _FEWEST_ROWS or X.shape[1] > _WIDEST:
        return None
    rng = np.random.default_rng(0)
    direction, sample = rng.random(X.shape[1]), rng.choice(X.shape[0], int(12 * X.shape[0] ** 0.5), replace=False)
    if len(sample) - len(np.unique(_projections(X[sample], direction))) < _FEWEST_SEEN:
        return None
    _, firsts, groups = np.unique(_projections(X, direction), return_index=True, return_inverse=True)
    twins, rows = firsts[groups], np.arange(X.shape[0])
    repeats = rows[twins != rows]

    def confirm(part: slice) -> None:
        some = repeats[part]
        differ = some[np.ravel((X[some] != X[twins[some]]).sum(axis=1)) > 0]
        twins[differ] = differ

    map_row_chunks(confirm, (len(repeats), X.size // X.shape[0]))
    return twins


def _projections(X: Any, direction: np.ndarray) -> np.ndarray:
    """Unlike ``Operand.fingerprints``, these tell rows of indicator columns apart, and need no copy of the rows."""
    if sp.issparse(X):
        return X @ direction
    with np.errstate(over="ignore", invalid="ignore"):
        return np.concatenate(map_row_chunks(lambda rows: np.einsum("ij,j->i", X[rows], direction), X.shape))
