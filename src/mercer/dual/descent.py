"""The outer level: pick a tile, solve it, and update the residual for the variables that moved."""

import numpy as np

from mercer.dual.active import ActiveSet, Choice, Moves
from mercer.dual.optimality import clearance, survey
from mercer.dual.problem import Problem, Settings
from mercer.dual.selection import FEWEST_NEW
from mercer.dual.tile import N_REPORTED, NO_MEMBERS, STEPS, solve_tiles, warm_factor
from mercer.kernels.gram import Gram
from mercer.kernels.stored import RowCache, worth_storing
from mercer.threads import check_cancelled

_LARGEST_TILE = 4096  # variables
_TILE_GAP = 0.15  # the share of the gap that a tile leaves
_PATIENCE = 30  # rounds without progress
_SETBACKS = 5  # passes that fail to halve the gap
_UNSCALED, _NO_CHANGE = np.ones(1), np.empty(0)


class Descent:
    """The state of one problem. Arrays of variables have shape (copies, n), as rows of K may serve twice."""

    def __init__(self, gram: Gram, problem: Problem, settings: Settings, dtype: type) -> None:
        self.source, self.settings = gram, settings
        self.rows = np.ascontiguousarray(problem.rows, np.int64)
        self.per_sign, self.target = problem.per_sign, np.atleast_2d(problem.target)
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
        least_gap, setbacks = np.inf, 0
        while True:
            # Where rows that were set aside keep undoing the work, passes can go round for ever. The last keeps all.
            converged = self._run_pass(tol, noise_share, shrinks=setbacks < _SETBACKS)
            self.gap, _ = survey(*self.whole.reshape(3, -1), self.per_sign, self.marks)
            if not converged or not self.gap >= max(tol, noise_share * self.noise()):
                return
            least_gap, setbacks = min(self.gap, least_gap), setbacks + (self.gap > 0.5 * least_gap)

    def _run_pass(self, tol: float, noise_share: float, shrinks: bool) -> bool:
        """One pass, which may set rows aside as they settle. Return whether the rest converged."""
        active, fitted = ActiveSet(self.whole, self.rows, self.per_sign), _NO_CHANGE
        least_gap, patience = np.inf, _PATIENCE
        while True:
            check_cancelled()
            goal = max(tol, noise_share * self.noise())
            choice = active.next_tile(fitted, shrinks and least_gap < np.inf, goal, self.n_iter, self.largest_tile)
            if not len(choice.variables) or not patience or self.n_iter == self.settings.max_iter:
                break
            moves = self._solve_tile(active, choice, goal)
            fitted = _NO_CHANGE
            if len(moves.columns):
                fitted = self.gram.combine(moves.rows, moves.changes, moves.columns, self.dtype)
            self.variance += moves.variance
            # Progress is a smaller gap, or a fall of the objective that rounding cannot explain.
            patience = _PATIENCE if moves.slope > self.noise() or choice.gap < 0.9 * least_gap else patience - 1
            least_gap = min(choice.gap, least_gap)
        for positions, movers, changes in active.close():
            fitted = self._combine(self.rows[movers], changes, self.rows[positions], self.dtype)
            for residual in self.residual:
                residual[positions] -= fitted
        return choice.gap < goal

    def _solve_tile(self, active: ActiveSet, choice: Choice, goal: float) -> Moves:
        rows, size = self.rows[choice.positions], len(choice.variables)
        tol = goal if size == len(active.rows) * active.copies else max(0.8 * goal, _TILE_GAP * choice.gap)
        steps = self.settings.max_iter - self.n_iter if self.settings.max_iter >= 0 else -1
        tile, edges = self.gram.block(rows, rows, self.dtype), np.array((0, size))
        solved, report = np.empty((2, 1, size)), np.empty((1, 1, N_REPORTED))
        solve_tiles(tile, NO_MEMBERS, edges, choice.given, self.per_sign, _UNSCALED, True, tol, steps, solved, report)
        self.n_iter += int(report[0, 0, STEPS])
        return active.take(choice, tile, solved, self.rounding)
