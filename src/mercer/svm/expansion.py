"""Decision functions as weighted sums of kernel values, each summed in the precision that its own row needs."""

from typing import Any, NamedTuple

import numpy as np

from mercer._contract.arrays import dense
from mercer._machine.jit import jit
from mercer.kernels.gram import Gram, Mixture, median
from mercer.kernels.precision import exposures

_WORTH_FLOAT32 = 2e4  # the work for one row
_ERROR_BY_NORMS = 1e-11  # the most that a float64 value loses when its distance comes from norms
_WORTH_SCREENING = 1.5  # the sum of one row's doubts, in units of the margin: a few times the share to compute twice


class Expansion(NamedTuple):
    """Decision functions over the same rows: ``mixture``'s sums, or ``normals`` · x, plus the intercepts."""

    mixture: Mixture
    intercepts: np.ndarray
    normals: Any = None


def linear_decisions(expansion: Expansion, X: Any) -> np.ndarray:
    return dense(X @ expansion.normals.T).T + expansion.intercepts[:, None]


class KernelSums:
    """An expansion over the rows of a Gram matrix.

    A float32 value stands if its doubt (see ``kernels/precision.py``) is below ``tol``, or where only its sign is
    wanted, below its own size. Any other row is summed in float64. So no row's values depend on the rest of its batch.
    """

    def __init__(self, gram: Gram, expansion: Expansion, tol: float) -> None:
        weights = expansion.mixture.weights
        if max(weights.max(initial=0), -weights.min(initial=0)) * weights.shape[1] * _ERROR_BY_NORMS > tol:
            gram = gram.by_differences
        self.gram, self.mixture, self.constants = gram, expansion.mixture, expansion.intercepts[:, None]
        if gram.offset:
            self.constants = self.constants + gram.offset * self.mixture.totals()[:, None]
        self.largest_error, self.screens = 0.0, False  # of a column that float32 serves in full
        if len(self.mixture.rows) * gram.cost > _WORTH_FLOAT32 and gram.suits_float32:
            self.exposures = exposures(gram, self.mixture, np.float32)
            usual = median(gram.column_errors(np.float32)[:: gram.n_rows // 64 + 1])
            self.screens = usual * self.exposures.sum() < _WORTH_SCREENING
            is_accurate = gram.repeatable and usual * self.exposures.max() < tol
            if self.screens or is_accurate:
                self.single = self.mixture._replace(weights=self.mixture.weights.astype(np.float32))
            if is_accurate:
                # Values in tiny units need a tolerance to match. A few rows understate the range, which is safe.
                some = self.mixture.rows[:: len(self.mixture.rows) // 16 + 1]
                ranges = np.ptp(gram.mix(self.single, some, np.float32), axis=1)
                allowed = tol * (np.minimum(ranges, 1) / self.exposures)[self.exposures > 1e-20].min(initial=np.inf)
                self.largest_error = allowed if usual < allowed < np.inf else 0.0

    def at(self, gram: Gram, columns: np.ndarray, signs_only: bool) -> np.ndarray:
        """A line of values for each function, at columns of ``self.gram`` or of that against new points.

        With ``signs_only``, only the values near zero need be within ``tol``.
        """
        screens = signs_only and self.screens
        if not (screens or self.largest_error):
            return gram.mix(self.mixture, columns) + self.constants
        values = gram.mix(self.single, columns, np.float32) + self.constants
        errors, doubted = gram.column_errors(np.float32)[columns], np.empty(len(columns), np.int64)
        doubted = doubted[: _find_doubted(values, self.exposures, errors, self.largest_error, screens, doubted)]
        if len(doubted):
            values[:, doubted] = gram.mix(self.mixture, columns[doubted]) + self.constants
        return values


@jit
def _find_doubted(
    values: np.ndarray, exposures: np.ndarray, errors: np.ndarray, largest_error: float, screens: bool, out: np.ndarray
) -> int:
    """List the columns whose float32 values cannot stand, and return their number."""
    count = 0
    for column in range(len(errors)):
        stands = errors[column] < largest_error
        # A lone machine's sign is cheap to make sure of, and the promise of ν rests on it.
        if (screens and not stands) or (stands and len(values) == 1):
            stands = True
            for line in range(len(values)):
                stands &= exposures[line] * errors[column] < abs(values[line, column]) < np.inf
        out[count] = column
        count += not stands
    return count
