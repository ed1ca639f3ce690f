"""How finely data are known, judged from their values alone, so that neither type nor layout changes an answer."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from mercer._contract.arrays import dense
from mercer._machine.jit import jit

EPSILON = float(np.finfo(np.float64).eps)
SINGLE_EPSILON = float(np.finfo(np.float32).eps)
# A Gram matrix gives about nine digits of an eigenvalue that is at least this share of the greatest.
GRAM_RESOLUTION = 1e-7
# A direction that keeps this share of the size of its entries is no near-dependence, and so is never put down to
# rounding. It is the share that the Gram matrix resolves, so the routes agree on what is real.
CANCELLED = GRAM_RESOLUTION**0.5
_CHUNK_ENTRIES = 1 << 16
_CANDIDATES = 15


def row_chunks(shape: tuple[int, ...]) -> list[slice]:
    """Runs of rows that stay in the cache."""
    length = max(8, _CHUNK_ENTRIES // shape[1])
    return [slice(first, first + length) for first in range(0, shape[0], length)]


def precision_of(X: Any) -> float:
    """Float32's epsilon if the values look rounded to it: all fit it, and some need its last two bits. Else float64's.

    Counts and pixels fit float32 with bits to spare, and so were not rounded to it.
    """
    X, last_bits = X.data[:, None] if sp.issparse(X) else X, False
    with np.errstate(over="ignore"):
        for rows in (slice(1), *row_chunks(X.shape)):  # most data fail at their first row
            single = X[rows].astype(np.float32)
            if X.dtype != np.float32 and (single != X[rows]).any():
                return EPSILON
            last_bits = last_bits or bool((single.view(np.uint32) & 3).any())
    return SINGLE_EPSILON if last_bits else EPSILON


def uncertainty(differences: np.ndarray, offset: np.ndarray, precision: float) -> np.ndarray:
    """What rounding may have added to each entry of X − offset when X was stored."""
    sizes = np.abs(differences)
    return np.minimum(precision * (sizes + np.abs(offset)), CANCELLED * sizes)


def squared_blur(errors: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The variance of uᵀEv for each pair of columns u and v, if E's entries are independent and of these sizes."""
    return np.einsum("ij,ij->j", np.square(errors) @ np.square(right), np.square(left))


def is_blur(values: np.ndarray, variances: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Whether such noise could have made these singular values: its norm is its entries' size times √n + √d."""
    return values <= np.sqrt(variances) * np.sqrt(shape).sum()


def a_few(positions: np.ndarray) -> np.ndarray:
    """Some of them, evenly spaced."""
    return positions[:: -(-len(positions) // _CANDIDATES)]


def typical_sizes(sizes: np.ndarray) -> np.ndarray:
    """The lower median of each column's entries other than zero, or zero if it has none."""
    middles = (np.count_nonzero(sizes == 0, axis=0) + len(sizes) - 1) // 2
    return np.sort(sizes, axis=0)[middles, np.arange(sizes.shape[1])]


def unevenness(X: Any, root: np.ndarray, centred: bool) -> float:
    """The greatest entry of diag(root)·X, over the least size that one of its rows or columns has, other than zero.

    One huge row drags the mean away from all the others, so centred data are judged by the steps between rows.
    """
    if not root.all():
        X, root = X[np.flatnonzero(root)], root[root > 0]
    centred = centred and X.shape[0] > 1
    if sp.issparse(X):
        X = X.astype(np.float64)
        sizes = abs(X[1:] - X[:-1] if centred else X)
        columns, rows = (sizes.max(axis=axis).toarray().ravel() for axis in (0, 1))
        rows = np.r_[rows, abs(X).max(axis=1).toarray().ravel()]
    else:
        columns, rows = np.zeros(X.shape[1]), np.zeros((X.shape[0], 2))
        for span in row_chunks(X.shape):
            span = slice(max(span.start - 1, 0), span.stop)
            _row_and_column_sizes(np.require(X[span], np.float64, ["C", "A", "W"]), centred, columns, rows[span])
    least = rows.min(where=rows > 0, initial=np.inf)
    # A wild value makes its column look large, which the median of a few other values exposes.
    few = X[a_few(np.arange(X.shape[0]))].astype(np.float64)
    few = dense(abs(few[1:] - few[:-1] if centred and few.shape[0] > 1 else few))
    greatest, columns = columns.max(), np.r_[columns, typical_sizes(few)]
    least = min(least, columns.min(where=columns > 0, initial=np.inf))
    with np.errstate(over="ignore"):
        return float(greatest / least * (root.max() / root.min()))


@jit
def _row_and_column_sizes(X: np.ndarray, by_steps: bool, columns: np.ndarray, rows: np.ndarray) -> None:
    """Note each row's greatest entry and greatest step, and raise ``columns`` to the greatest of one or the other."""
    # Sizes are ordered as their bits are, and the maximum of integers compiles to vectors.
    sizes = np.empty((2, len(columns)))
    bits, column_bits, row_bits = sizes.view(np.int64), columns.view(np.int64), rows.view(np.int64)
    for i in range(len(X)):
        row, previous = X[i], X[max(i - 1, 0)]
        for j in range(len(columns)):
            sizes[0, j] = abs(row[j])
        for j in range(len(columns)):
            sizes[1, j] = abs(row[j] - previous[j])
        for kind in range(1 + by_steps):
            greatest = row_bits[i, kind]
            for j in range(len(columns)):
                greatest = max(greatest, bits[kind, j])
            row_bits[i, kind] = greatest
        for j in range(len(columns)):
            column_bits[j] = max(column_bits[j], bits[int(by_steps), j])


def central_row(X: Any, root: np.ndarray) -> int:
    """A heavy row that lies among the others. Differences from it keep their digits, whatever wild rows there are."""
    candidates = np.r_[a_few(np.flatnonzero(root)), root.argmax()]
    rows, middle = dense(X[candidates]).astype(np.float64), (len(candidates) - 1) // 2
    low, high = np.sort(rows[:-1], axis=0)[[(len(rows) - 2) // 2, middle]]
    distances = np.abs(rows - np.where(np.abs(low) <= np.abs(high), low, high))
    spreads, farthest = np.sort(distances[:-1], axis=0)[(len(rows) - 2) // 2], np.sort(distances[:-1].max(axis=1))
    spreads[spreads == 0] = farthest[(len(rows) - 2) // 2] or min(farthest[farthest > 0], default=1)
    with np.errstate(over="ignore"):
        return int(candidates[((1 + (distances / spreads).max(axis=1)) / root[candidates]).argmin()])
