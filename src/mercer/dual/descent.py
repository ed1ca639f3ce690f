"""The outer level: pick a tile, solve it, and update the residual for the variables that moved."""

import numpy as np

from mercer.dual.active import FEWEST_NEW, next_tile, take_moves
from mercer.dual.optimality import BETA, RESIDUAL, clearance, survey
from mercer.dual.problem import Problem, Settings
from mercer.dual.tile import N_REPORTED, NO_MEMBERS, STEPS, solve_tiles, warm_factor
from mercer.kernels.gram import Gram
from mercer.kernels.stored import RowCache, worth_storing
from mercer.threads import check_cancelled

_LARGEST_TILE = 4096  # variables
_TILE_GAP = 0.15  # the share of the gap that a tile leaves
_PATIENCE = 30  # rounds without progress
_UNSCALED, _NO_CHANGE = np.ones(1), np.empty(0)


class Descent:
    """The state of one problem. Arrays of variables have shape (copies, n), as rows of K may serve twice."""

    def __init__(self, gram: Gram, problem: Problem, settings: Settings, dtype: type) -> None:
        self.source, self.settings = gram, settings
        self.rows, self.per_sign, self.target = (
            np.ascontiguousarray(problem.rows, np.int64),
            problem.per_sign,
            np.atleast_2d(problem.target),
        )
        self.whole = np.empty((3, *self.target.shape))
        self.residual, self.beta, self.bound = self.whole
        self.beta[:], self.bound[:] = 0 if problem.start is None else problem.start, problem.bound
        self.gap, self.marks, self.n_iter = np.inf, np.zeros((2, 3)), 0  # as ``run`` left them
        # A third of the memory is for a tile and its factor, and the rest for cached rows.
        self.largest_tile = int(min(max((settings.memory / 3 / 16) ** 0.5, FEWEST_NEW), _LARGEST_TILE))
        self.restart(dtype)

    def restart(self, dtype: type) -> None:
        """Compute the residual afresh, and go on in this precision."""
        self.gram, self.dtype = self.source.in_precision(dtype), dtype
        self.rounding = self.gram.row_rounding(self.rows, dtype)
        if worth_storing(self.gram, dtype):
            self.gram = RowCache(self.gram, self.rows, dtype, self.settings.memory * 2 // 3)
        self.residual[:] = self.target - self.fitted(slice(None), dtype)
        # Each move adds its rounding errors to the residual, and they add up as independent ones do.
        self.variance = float(np.square(self.beta.sum(axis=0) * self.rounding).sum())

    def fitted(self, positions: np.ndarray | slice, dtype: type) -> np.ndarray:
        """Kβ at some of the problem's rows."""
        return self._combine(self.rows, self.beta, self.rows[positions], dtype)

    def _combine(self, rows: np.ndarray, variables: np.ndarray, columns: np.ndarray, dtype: type) -> np.ndarray:
        weights = variables[0] if len(variables) == 1 else variables[0] + variables[1]
        used = (weights != 0).nonzero()[0]
        return self.gram.combine(rows[used], weights[used], columns, dtype) if len(used) else np.zeros(len(columns))

    def clearance(self) -> np.ndarray:
        """For each row, how far its residual may be wrong before it could be a violator."""
        return clearance(self.whole, self.per_sign, self.marks)

    def noise(self) -> float:
        """A generous estimate of the rounding error in the residual."""
        return self.variance**0.5

    def widen(self, bound: np.ndarray, ratio: float, must_scale: bool) -> None:
        """Move on to bounds ``ratio`` times as wide."""
        factor = warm_factor(self.beta.ravel(), self.bound.ravel(), ratio, must_scale)
        if factor != 1:
            self.beta[:] = np.where(self.beta == self.bound, bound, self.beta * factor)
            self.residual[:] = self.target - factor * (self.target - self.residual)
            self.variance *= factor**2
        self.bound[:], self.n_iter = bound, 0

    def run(self, tol: float, noise_share: float) -> None:
        """Descend until the gap is below ``tol`` or ``noise_share`` of the noise, or progress stops."""
        while True:
            converged = self._run_shrinking(tol, noise_share)
            self.gap = survey(self.residual.ravel(), self.beta.ravel(), self.bound.ravel(), self.per_sign, self.marks)[
                0
            ]
            if not converged or not self.gap >= max(tol, noise_share * self.noise()):
                return

    def _run_shrinking(self, tol: float, noise_share: float) -> bool:
        """One pass that sets aside rows as they settle. Return whether the rest converged."""
        copies, max_iter = len(self.beta), self.settings.max_iter
        state, recent = self.whole.reshape(3, -1).copy(), np.zeros(self.beta.size, bool)
        positions, rows, outside, fitted = np.arange(len(self.rows)), self.rows, NO_MEMBERS, _NO_CHANGE
        stages: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []  # positions before and after, and the latter's β
        least_gap, patience = np.inf, _PATIENCE
        while True:
            check_cancelled()
            goal = max(tol, noise_share * self.noise())
            sizing = least_gap < np.inf, self.per_sign, self.marks, goal, self.n_iter, self.largest_tile
            gap, staying, chosen, places, part = next_tile(
                self.whole, state, recent, positions, outside, fitted, *sizing
            )
            if len(staying) < len(positions):
                stages.append((positions, staying, state[BETA, : len(staying) * copies].reshape(copies, -1).copy()))
                positions, rows = staying, self.rows[staying]
            if not len(chosen) or not patience or self.n_iter == max_iter:
                break
            tile_rows, solved, report = self.rows[places], np.empty((2, 1, len(chosen))), np.empty((1, 1, N_REPORTED))
            tile_tol = goal if len(chosen) == len(rows) * copies else max(0.8 * goal, _TILE_GAP * gap)
            steps = max_iter - self.n_iter if max_iter >= 0 else -1
            tile = self.gram.block(tile_rows, tile_rows, self.dtype)
            edges = np.array((0, len(chosen)))
            solve_tiles(tile, NO_MEMBERS, edges, part, self.per_sign, _UNSCALED, True, tile_tol, steps, solved, report)
            moved, changes, outside, variance, slope = take_moves(
                state, rows, chosen, tile, self.rounding[places], part, solved, copies
            )
            del tile  # so that the next one can have its memory
            fitted = self.gram.combine(moved, changes, rows[outside], self.dtype) if len(outside) else _NO_CHANGE
            self.n_iter, self.variance = self.n_iter + int(report[0, 0, STEPS]), self.variance + variance
            # Progress is a smaller gap, or a fall of the objective that rounding cannot explain.
            patience = _PATIENCE if slope > self.noise() or gap < 0.9 * least_gap else patience - 1
            least_gap = min(gap, least_gap)
        for line in (RESIDUAL, BETA):
            for copy, values in enumerate(state[line, : len(rows) * copies].reshape(copies, -1)):
                self.whole[line, copy][positions] = values
        self._catch_up(stages)
        return gap < goal

    def _catch_up(self, stages: list[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> None:
        """Bring the residuals of the rows that were set aside up to date."""
        stayed = np.zeros(len(self.rows), bool)
        for before, after, beta in reversed(stages):
            stayed[after] = True
            left = before[~stayed[before]]
            fitted = self._combine(self.rows[after], self.beta.take(after, axis=1) - beta, self.rows[left], self.dtype)
            for residual in self.residual:
                residual[left] -= fitted
