"""Decision functions as weighted sums of kernel values, and the precision in which they are summed."""

from typing import Any, NamedTuple

import numpy as np

from mercer.arrays import dense
from mercer.kernels.gram import Gram, Mixture

_WORTH_FLOAT32 = 2e4  # the work for one row
_WORTH_SCREENING = 0.4  # the sum of one row's doubts, in units of the margin: about the share to compute twice


class Expansion(NamedTuple):
    """Decision functions over the same rows: ``mixture``'s sums, or ``normals`` · x, plus the intercepts."""

    mixture: Mixture
    intercepts: np.ndarray
    normals: Any = None


def linear_decisions(expansion: Expansion, X: Any) -> np.ndarray:
    return dense(X @ expansion.normals.T).T + expansion.intercepts[:, None]


class KernelSums:
    """An expansion over the rows of a Gram matrix. The precision is fixed here, so batching changes no value.

    A large model is summed in float32 if that is estimated to move its values by under half of ``tol``.
    """

    def __init__(self, gram: Gram, expansion: Expansion, tol: float) -> None:
        mixture, self.constants = expansion.mixture, expansion.intercepts[:, None]
        if gram.offset:
            self.constants = self.constants + gram.offset * mixture.totals(mixture.weights)[:, None]
        self.mixture, self.doubts = mixture, None
        self.dtype: type = np.float64
        if len(mixture.rows) * gram.cost > _WORTH_FLOAT32 and gram.suits_float32:
            doubts = np.sqrt(mixture.totals(np.square(mixture.weights * gram.row_rounding(mixture.rows, np.float32))))
            if doubts.max() < tol / 2:
                self.dtype = np.float32
            elif doubts.sum() < _WORTH_SCREENING:
                self.doubts = doubts[:, None]

    def at(self, gram: Gram, columns: np.ndarray, signs_only: bool) -> np.ndarray:
        """A line of values for each function. With ``signs_only``, only those near zero have their full precision."""
        if not signs_only or self.doubts is None:
            return self.in_precision(gram, columns, self.dtype)
        values = self.in_precision(gram, columns, np.float32)
        close = np.flatnonzero(~(np.abs(values) > self.doubts).all(axis=0))
        if len(close):
            values[:, close] = self.in_precision(gram, columns[close], np.float64)
        return values

    def in_precision(self, gram: Gram, columns: np.ndarray, dtype: type) -> np.ndarray:
        return gram.mix(self.mixture, columns, dtype) + self.constants
