"""Float64 sums whose rows and columns share points. A value between two of those is computed once, and serves both."""

import numpy as np

from mercer._machine.costs import COSTS, MIRRORING
from mercer._machine.threads import parallel_map, single_threaded_blas
from mercer.kernels.gram import Gram, Mixture

_STRIP, _HEIGHT = 128, 512  # a block's columns and rows, so that it stays in the second-level cache
_SHARES = 32  # however many threads there are, so that the order of the sums is fixed


def mirrored_mix(gram: Gram, mixture: Mixture, columns: np.ndarray) -> np.ndarray | None:
    """``gram.mix`` in float64, or None where too few points are shared to repay storing their values."""
    rows, weights, saving = mixture.rows, mixture.weights, gram.cost - COSTS.write - COSTS.read
    if not gram.symmetric or len(mixture.targets) > 1 or min(len(rows), len(columns)) ** 2 * saving < MIRRORING:
        return None
    shared, in_rows, in_columns = np.intersect1d(rows, columns, return_indices=True)
    if len(shared) ** 2 * saving < MIRRORING:
        return None
    sums, others = np.zeros((mixture.n_sums, len(columns))), np.delete(np.arange(len(columns)), in_columns)
    sums[:, others] = gram.mix(mixture, columns[others])
    rest = gram.mix(Mixture.plain(np.delete(rows, in_rows), np.delete(weights, in_rows, axis=1)), shared)
    sums[np.ix_(mixture.targets[0], in_columns)] = _square_sums(gram, shared, weights[:, in_rows]) + rest
    return sums


def _square_sums(gram: Gram, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """``weights @ K[rows, rows]``, from one triangle of K."""

    @np.errstate(over="ignore", invalid="ignore")
    def sum_strips(first: int) -> np.ndarray:
        sums = np.zeros(weights.shape)
        for left in range(first, len(rows), _SHARES * _STRIP):
            own = slice(left, left + _STRIP)
            columns = rows[own]
            sums[:, own] += weights[:, own] @ gram.block(columns, columns)[:, : len(columns)]
            for top in range(0, left, _HEIGHT):
                above = slice(top, min(top + _HEIGHT, left))
                block = gram.block(rows[above], columns)[:, : len(columns)]
                sums[:, own] += weights[:, above] @ block
                sums[:, above] += weights[:, own] @ block.T
        return sums

    with single_threaded_blas():
        return np.sum(parallel_map(sum_strips, range(0, len(rows), _STRIP)[:_SHARES][::-1]), axis=0)
