"""What a low-rank fit does with one part of the rows, here or on a worker. Kernel values live for one block."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mercer._machine.threads import check_cancelled, parallel_map, single_threaded_blas
from mercer._parts import Part
from mercer.kernel_ridge.centres import Features
from mercer.kernels.gram import Gram, empty_block, padded
from mercer.linalg.lapack import THREADED_FROM, blas

_RUN = 2048  # rows: one thread's task, or one update of a matrix
_SHARES = 8  # of a part's runs, whatever the number of threads, so that sums are repeatable
_BLOCK_VALUES = 1 << 18  # that stay in the cache from one product to the next


@dataclass
class Targets:
    """How a part's y and weights become those of the least-squares problem."""

    shift: np.ndarray  # of each target
    flat: bool  # whether the model's scores are a vector
    classes: Any = None  # with their signs and their weights' factors
    signs: Any = None
    factors: Any = None
    copies: Any = None  # of each row in a split's training set, by position

    def of(self, part: Part) -> tuple[np.ndarray, np.ndarray]:
        """A line for each target, and the weights."""
        weights = np.ones(part.n_rows) if part.weights is None else part.weights
        weights = weights if self.copies is None else weights * self.copies[part.positions]
        if self.classes is None:
            return (part.y.reshape(part.n_rows, len(self.shift)) - self.shift).T, weights
        codes = np.searchsorted(self.classes, part.y)
        return (self.signs[codes] - self.shift).T, weights * self.factors[codes]


def add_products(
    features: Features, targets: Targets, groups: Any, sampling: Any, sums: np.ndarray, part: Part
) -> None:
    """Add Σwzzᵀ, for z = (φ, y), to the upper triangle of each group's matrix. ``groups`` is by position.

    With ``sampling``, a seed and a rate, a row counts with odds of rate × weight, and then as much more heavily.
    """
    (Y, weights), gram, rank = targets.of(part), features.gram(), features.rank
    if sampling:
        odds = np.minimum(sampling[1] * weights, 1)
        weights = np.divide(weights, odds, out=np.zeros(len(odds)), where=part.lots(sampling[0]) < odds)
    own_groups = np.zeros(part.n_rows, np.int8) if groups is None else groups[part.positions]
    size, centres = sums.shape[1], np.arange(rank)

    def add_runs(runs: list[np.ndarray], total: np.ndarray) -> np.ndarray:
        room = empty_block(size, len(runs[0]), np.float64)
        for rows in runs:
            check_cancelled()
            gram.against(part.X[rows]).fill(room, centres, np.arange(len(rows)))
            block, columns = room[:, : len(rows)], (room.T, room.shape[1])
            block[:rank] -= (features.shift - gram.offset)[:, None]
            block[rank : features.size], block[features.size :] = 1, Y[:, rows]
            if (weights[rows] != 1).any():
                block *= np.sqrt(weights[rows])
            if features.lower is not None:
                blas("dtrsm", "R", "L", "T", "N", len(rows), rank, 1.0, features.lower, rank, *columns)
            blas("dsyrk", "L", "T", size, len(rows), 1.0, *columns, 1.0, total.T, size)
        return total

    for group in np.unique(own_groups[weights > 0]):
        members = np.flatnonzero((own_groups == group) & (weights > 0))
        runs = np.split(members, range(_RUN, len(members), _RUN))
        if size >= THREADED_FROM:
            add_runs(runs, sums[group])
            continue
        # BLAS's threads gain little on so small a matrix, so ours each add up some of the runs.
        shares = [runs[first::_SHARES] for first in range(min(_SHARES, len(runs)))]
        with single_threaded_blas():
            sums[group] += sum(
                parallel_map(lambda own: add_runs(own, np.zeros((size, size))), shares, not gram.runs_python)
            )


def _map_blocks(
    gram: Gram, X: Any, rows: np.ndarray, dtype: Any, use: Callable[[np.ndarray, np.ndarray], Any], join: Any
) -> Any:
    """Join ``use(some rows, their values less the offset, a line for each centre)`` over the rows, in a fixed order."""
    centres, width = np.arange(gram.n_rows), min(padded(max(_BLOCK_VALUES // gram.n_rows, 128)), _RUN)

    def do_run(first: int) -> Any:
        run, found = rows[first : first + _RUN], []
        crossed, room = gram.against(X[run]), empty_block(len(centres), min(width, len(run)), dtype)
        for left in range(0, len(run), width):
            columns = np.arange(left, min(left + width, len(run)))
            crossed.fill(room, centres, columns)
            found.append(use(run[columns], room[:, : len(columns)]))
        return join(found)

    with single_threaded_blas():
        return join(parallel_map(do_run, range(0, len(rows), _RUN), not gram.runs_python))


def _evaluator(gram: Gram, coefficients: np.ndarray, dtype: Any) -> Callable[[np.ndarray], np.ndarray]:
    """From a block of values to a line of scores for each line of coefficients."""
    on_values = np.ascontiguousarray(coefficients[:, :-1], dtype)
    constants = coefficients[:, -1:] + gram.offset * coefficients[:, :-1].sum(axis=1, keepdims=True)
    return lambda block: on_values @ block + constants


def add_residual_sums(
    features: Features, targets: Targets, coefficients: np.ndarray, wanted: Any, dtype: Any, sums: Any, part: Part
) -> None:
    """For each line of coefficients add Σwrk, Σwr and Σwr², where r = f − y.

    ``wanted`` names each line's target. With None, y is left out.
    """
    (Y, weights), gram = targets.of(part), features.gram()
    evaluate = _evaluator(gram, coefficients, dtype)

    @np.errstate(over="ignore", invalid="ignore")  # the caller looks at the sums
    def use(rows: np.ndarray, block: np.ndarray) -> np.ndarray:
        residuals = evaluate(block) if wanted is None else evaluate(block) - Y[:, rows][wanted]
        weighted, found = residuals * weights[rows], np.empty(sums.shape)
        found[:, :-2] = (block @ weighted.T.astype(dtype)).T
        found[:, -2], found[:, -1] = weighted.sum(axis=1), np.vecdot(weighted, residuals)
        return found

    if weights.any():
        found = _map_blocks(gram, part.X, np.flatnonzero(weights), dtype, use, sum)
        found[:, :-2] += gram.offset * found[:, -2:-1]
        sums += found


def scores_at(features: Features, coefficients: np.ndarray, positions: np.ndarray, part: Part) -> np.ndarray:
    """A line of scores for each line of coefficients, at those of the sorted ``positions`` that are in the part."""
    first, gram = part.positions[0], features.gram()
    rows = positions[slice(*positions.searchsorted([first, first + part.n_rows]))] - first
    if not len(rows):
        return np.empty((len(coefficients), 0))
    evaluate = _evaluator(gram, coefficients, np.float64)
    return _map_blocks(gram, part.X, rows, np.float64, lambda _, block: evaluate(block), np.hstack)


def left_out_scores(
    features: Features, targets: Targets, axes: np.ndarray, gains: np.ndarray, fits: np.ndarray, part: Part
) -> np.ndarray:
    """Each row's scores from a fit to the others, in the shape (n_rows, n_targets, n_alphas).

    ``axes`` are coefficients on which H⁻¹ is diagonal, with a line of ``gains`` for each α, and ``fits`` the models'
    coordinates on them. A row's leverage is h = wφᵀH⁻¹φ, and leaving it out divides its residual by 1 − h.
    """
    (Y, weights), gram = targets.of(part), features.gram()
    evaluate = _evaluator(gram, axes, np.float64)

    def use(rows: np.ndarray, block: np.ndarray) -> np.ndarray:
        along = evaluate(block)
        leverages = weights[rows] * (gains @ np.square(along))
        return (Y[:, rows] - (Y[:, rows] - fits @ along) / (1 - leverages[:, None])).T

    return _map_blocks(gram, part.X, np.arange(part.n_rows), np.float64, use, np.concatenate) + targets.shift[:, None]


def targets_and_weights(part: Part) -> tuple[np.ndarray, Any]:
    return part.y, part.weights
