"""Decision functions as weighted sums of kernel values, each summed in the precision that its own row needs."""

from typing import Any, NamedTuple

import numpy as np

from mercer._contract.arrays import dense
from mercer._machine.costs import COSTS, DEAR_BATCH, DEAR_ROW, MOST_DOUBT, SCATTERED_PICKS
from mercer._machine.jit import inlined, jit
from mercer._machine.threads import lazy
from mercer.kernels.gram import Gram, Mixture, median
from mercer.kernels.matrix import MatrixGram
from mercer.kernels.precision import exposures
from mercer.svm.few_rows import are_few, sums_at_few

_ERROR_BY_NORMS = 1e-11  # the most that a float64 value loses when its distance comes from norms


class Expansion(NamedTuple):
    """Decision functions over the same rows: ``mixture``'s sums, or ``normals`` · x, plus the intercepts."""

    mixture: Mixture
    intercepts: np.ndarray
    normals: Any = None


def linear_decisions(expansion: Expansion, X: Any) -> np.ndarray:
    return dense(X @ expansion.normals.T).T + expansion.intercepts[:, None]


class KernelSums:
    """An expansion over the rows of a Gram matrix, which may be those of several fits end to end.

    A float32 value stands if its doubt (see ``kernels/precision.py``) is below ``tol``, or where only its sign is
    wanted, below its own size. Any other row is summed in float64. So no row's values depend on the rest of its batch.
    """

    def __init__(self, gram: Gram, expansion: Expansion, tol: float, n_fits: int = 1) -> None:
        weights, self.n_fits = expansion.mixture.weights, n_fits
        if max(weights.max(initial=0), -weights.min(initial=0)) * weights.shape[1] * _ERROR_BY_NORMS > tol * n_fits:
            gram = gram.by_differences
        self.gram, self.mixture, self.constants = gram, expansion.mixture, expansion.intercepts[:, None]
        if gram.offset:
            self.constants = self.constants + gram.offset * self.mixture.totals()[:, None]
        self.n_classes = max(len(self.mixture.targets) // n_fits, 2)
        self.row_cost = len(self.mixture.rows) * gram.in_precision(np.float64).cost / n_fits
        self.largest_error = 0.0  # of a column that float32 serves in full
        may_serve = self.row_cost > DEAR_ROW and n_fits == 1 and gram.suits_float32 and gram.repeatable
        if may_serve and self.usual_error * self.exposures.max() < tol:
            # Values in tiny units need a tolerance to match. A few rows understate the range, which is safe.
            some = self.mixture.rows[:: len(self.mixture.rows) // 16 + 1]
            ranges = np.ptp(gram.mix(self.single, some, np.float32), axis=1)
            allowed = tol * (np.minimum(ranges, 1) / self.exposures)[self.exposures > 1e-20].min(initial=np.inf)
            self.largest_error = allowed if self.usual_error < allowed < np.inf else 0.0

    @lazy
    def exposures(self) -> np.ndarray:
        return exposures(self.gram, self.mixture, np.float32)

    @lazy
    def usual_error(self) -> float:
        return median(self.gram.column_errors(np.float32)[:: self.gram.n_rows // 64 + 1])

    @lazy
    def single(self) -> Mixture:
        return self.mixture._replace(weights=self.mixture.weights.astype(np.float32))

    @lazy
    def can_screen(self) -> bool:
        """Whether float32 leaves few votes in doubt. Of all its pairs, about two decide a row's."""
        share, most = min(4 / (self.n_classes * (self.n_classes - 1)), 1), MOST_DOUBT * self.n_fits
        return bool(self.gram.suits_float32 and self.usual_error * self.exposures.sum() * share < most)

    def at(self, gram: Gram, columns: np.ndarray, signs_only: bool, fit: int = 0) -> np.ndarray:
        """A line of values for each function of a fit, at columns of ``self.gram`` or of that against new points.

        With ``signs_only``, a value need be within ``tol`` only if its sign could change the vote.
        """
        # Screening gives the votes of float64, so whether it is worth while may depend on the batch.
        is_long = self.row_cost > DEAR_ROW or self.row_cost * len(columns) > DEAR_BATCH
        screens, mixture = signs_only and is_long and self.can_screen, self.mixture.part(fit, self.n_fits)
        own = slice(fit * mixture.n_sums, (fit + 1) * mixture.n_sums)
        if not (screens or self.largest_error):
            return _sums(gram, mixture, columns) + self.constants[own]
        values = _sums(gram, self.single.part(fit, self.n_fits), columns, np.float32) + self.constants[own]
        errors, doubted = gram.column_errors(np.float32)[columns], np.empty(len(columns), np.int64)
        limits = self.exposures[own], errors, self.largest_error, screens * self.n_classes
        if n_doubted := _find_doubted(values, *limits, doubted):
            values[:, doubted[:n_doubted]] = _sums(gram, mixture, columns[doubted[:n_doubted]]) + self.constants[own]
        return values


def _sums(gram: Any, mixture: Mixture, columns: np.ndarray, dtype: type = np.float64) -> np.ndarray:
    """``gram.mix``, in the layout that wastes the fewest lanes."""
    if are_few(gram, len(mixture.rows), len(columns), dtype):
        return sums_at_few(gram, mixture, columns, dtype)
    # A fold's rows are short runs of a stored matrix. Many sums over them repay a copy without the gaps.
    if len(mixture.weights) * COSTS.product * SCATTERED_PICKS > COSTS.pick and gram.in_memory(columns, dtype):
        gram = MatrixGram(gram.block(mixture.rows, columns, dtype), dtype)
        mixture, columns = mixture._replace(rows=np.arange(len(mixture.rows))), np.arange(len(columns))
    return gram.mix(mixture, columns, dtype)


@inlined
def _winner_is_sure(values: np.ndarray, column: int, doubts: np.ndarray, first_line: int, votes: np.ndarray) -> bool:
    """Whether one class wins the vote of a model's pairs, however those in doubt fall. Ties go to the first."""
    n_classes = votes.shape[1]
    line, step = first_line, len(values) // (n_classes * (n_classes - 1) // 2)
    for one in range(n_classes):
        votes[0, one], votes[1, one] = 0, n_classes - 1  # the fewest and the most that it can get
    for first in range(n_classes):
        for second in range(first + 1, n_classes):
            value = values[line, column]
            if doubts[line] < abs(value) < np.inf:
                votes[0, first if value > 0 else second] += 1
                votes[1, second if value > 0 else first] -= 1
            line += step
    winner, is_sure = 0, True
    for one in range(n_classes):
        winner = one if votes[0, one] > votes[0, winner] else winner
    for one in range(n_classes):
        is_sure &= one == winner or votes[1, one] + (one < winner) <= votes[0, winner]
    return is_sure


@jit
def _find_doubted(
    values: np.ndarray, exposures: np.ndarray, errors: np.ndarray, largest_error: float, n_classes: int, out: np.ndarray
) -> int:
    """List the columns whose float32 values cannot stand, and return their number.

    ``n_classes`` is 0 if the values themselves are wanted, and otherwise the number that the machines vote among.
    """
    n_models = len(values) // max(n_classes * (n_classes - 1) // 2, 1)
    unsure, votes, count = np.zeros((n_models, len(errors)), np.bool_), np.empty((2, n_classes), np.int64), 0
    for line in range(len(values) if n_classes or len(values) == 1 else 0):
        own, flags, exposure = values[line], unsure[line % n_models], exposures[line]
        for column in range(len(errors)):
            flags[column] |= ~((exposure * errors[column] < abs(own[column])) & (abs(own[column]) < np.inf))
    for column in range(len(errors)):
        stands = errors[column] < largest_error
        # A lone machine's sign is cheap to make sure of, and the promise of ν rests on it.
        if (n_classes and not stands) or (stands and len(values) == 1):
            stands = True
            for model in range(n_models):
                if stands and unsure[model, column]:
                    stands = n_classes > 2 and _winner_is_sure(values, column, exposures * errors[column], model, votes)
        out[count] = column
        count += not stands
    return count
