"""What each column adds to ‖w‖² = Σₐ Σᵦ βₐ βᵦ k(xₐ, xᵦ): Guyon's criterion for removing columns under any kernel."""

from typing import Any

import numpy as np

from mercer._contract.arrays import dense
from mercer._machine import simd
from mercer._machine.aligned import aligned_scratch
from mercer._machine.costs import COSTS
from mercer._machine.jit import jit
from mercer._machine.memory import require_memory
from mercer._machine.panels import GROUP, any_term_sums
from mercer._machine.rows import Rows, as_rows
from mercer._machine.threads import map_shares
from mercer.kernels.catalogue import FormulaKernel
from mercer.kernels.maps import SUM, Formula, apply_shape
from mercer.kernels.sweep import pack_dense

_WIDTH = simd.WIDE_BYTES // 8


@jit
def _norms_without(
    begin: int, end: int, formula: Formula, points: Rows, rows: np.ndarray, beta: np.ndarray, out: np.ndarray
) -> None:
    """Add each panel's part of ‖w‖² without each column in turn, and last with all. ``beta`` is padded with zeros."""
    values, depth, starts = points.values, points.n_features, np.empty(_WIDTH, np.int64)
    panel, tile = aligned_scratch(depth * _WIDTH, out), aligned_scratch(GROUP * _WIDTH, out)
    measures = aligned_scratch(GROUP * _WIDTH, out)
    for number in range(begin, end):
        pack_dense(points, rows[number * _WIDTH : (number + 1) * _WIDTH], panel, starts)
        for top in range(0, len(rows), GROUP):
            group, steps, place = (top, len(rows) - 1), (depth, 1), (0, _WIDTH)
            simd.store_each(
                measures, 0, _WIDTH, any_term_sums(formula.term, values, rows, group, steps, panel, place, (0, depth))
            )
            for column in range(depth + 1):
                one = column, min(column + 1, depth)
                simd.store_each(
                    tile, 0, _WIDTH, any_term_sums(formula.term, values, rows, group, steps, panel, place, one)
                )
                for at in range(0, GROUP * _WIDTH, _WIDTH):
                    simd.store(tile, at, simd.load_wide(measures, at) - simd.load_wide(tile, at))
                apply_shape(formula, tile, GROUP * _WIDTH)
                total = simd.spread_wide(out, 0)
                for row in range(GROUP):
                    total = simd.fma(simd.load_wide(tile, row * _WIDTH), beta[top + row], total)
                out[number, column] += simd.total(total * simd.load_wide(beta, number * _WIDTH))


def column_contributions(kernel: FormulaKernel, vectors: Any, beta: np.ndarray) -> np.ndarray:
    """By how much ‖w‖² falls when each column is left out of the support vectors, and β and γ are kept."""
    n_rows, n_columns = vectors.shape
    require_memory(16 * n_rows * n_columns, f"Ranking {n_columns:,} columns of {n_rows:,} support vectors")
    if kernel.measure.finish != SUM:  # no term can be taken out of such a measure, but a column of zeros adds none
        vectors = dense(vectors)
        without = (vectors * (np.arange(n_columns) != column) for column in range(n_columns))
        return beta @ kernel(vectors) @ beta - np.array([beta @ kernel(rows) @ beta for rows in without])
    points, out = (
        as_rows(np.ascontiguousarray(dense(vectors), np.float64)),
        np.zeros((-(-n_rows // _WIDTH), n_columns + 1)),
    )
    formula, nanoseconds = kernel.formula()._replace(term=kernel.measure.term), n_rows**2 * n_columns * 4 * COSTS.map
    map_shares(
        _norms_without,
        len(out),
        nanoseconds,
        formula,
        points,
        np.arange(n_rows),
        np.pad(beta, (0, _WIDTH + GROUP)),
        out,
    )
    return (out[:, -1:] - out[:, :-1]).sum(axis=0)
