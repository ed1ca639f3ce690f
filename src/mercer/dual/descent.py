"""The outer level: pick a tile, solve it, and update the residual for the variables that moved."""

import numpy as np

from mercer.dual.optimality import clearance, survey
from mercer.dual.problem import Problem, Settings
from mercer.dual.selection import choose
from mercer.dual.tile import STEPS, solve_tile, warm_factor
from mercer.kernels.gram import Gram
from mercer.kernels.stored import RowCache, worth_storing
from mercer.threads import check_cancelled

_FEWEST_NEW, _USUAL_TILE, _LARGEST_TILE = 256, 2048, 4096  # variables
_HARD = 30  # steps for each variable, after which it pays to have every free one in the tile
_TILE_GAP = 0.15  # the share of the gap that a tile leaves
_WORTH_SHRINKING = 0.75  # the share of the rows that would stay
_PATIENCE = 30  # rounds without progress
_UNSCALED = np.ones(1)


class _ActiveSet:
    """Compact copies of the variables of the rows that are still in play."""

    def __init__(self, descent: "Descent") -> None:
        self.descent, self.positions, self.rows = descent, np.arange(len(descent.rows)), descent.rows
        self.residual, self.beta, self.bound = descent.residual.copy(), descent.beta.copy(), descent.bound
        self.recent = np.zeros(self.beta.shape, bool)  # the newcomers to the last tile
        self.set_aside: list[tuple[np.ndarray, np.ndarray]] = []  # rows, and β when they left

    def flat(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
        return self.residual.ravel(), self.beta.ravel(), self.bound.ravel(), self.descent.per_sign

    def _write_back(self) -> None:
        self.descent.beta[:, self.positions], self.descent.residual[:, self.positions] = (
            self.beta,
            self.residual,
        )

    def shrink(self) -> None:
        """Set aside the rows that are in no violating pair, if they are many."""
        near = (clearance(*self.flat(), self.descent.marks) <= 0).reshape(self.beta.shape).any(axis=0)
        if np.count_nonzero(near) < _WORTH_SHRINKING * len(near):
            self._write_back()
            self.set_aside.append((self.positions[~near], self.descent.beta.sum(axis=0)))
            self.positions, self.rows = self.positions[near], self.rows[near]
            arrays = self.residual, self.beta, self.bound, self.recent
            self.residual, self.beta, self.bound, self.recent = (array.compress(near, axis=1) for array in arrays)

    def close(self) -> None:
        """Hand everything back, with the residuals of the rows set aside brought up to date."""
        self._write_back()
        for positions, since in self.set_aside:
            self.descent.residual[:, positions] -= self.descent.fitted(positions, self.descent.dtype, since)


class Descent:
    """The state of one problem. Arrays of variables have shape (copies, n), as rows of K may serve twice."""

    def __init__(self, gram: Gram, problem: Problem, settings: Settings, dtype: type) -> None:
        self.source, self.settings = gram, settings
        self.rows, self.per_sign = problem.rows, problem.per_sign
        self.target, self.bound = np.atleast_2d(problem.target, problem.bound)
        self.beta = np.zeros(self.target.shape) if problem.start is None else np.atleast_2d(problem.start).copy()
        self.marks, self.n_iter = np.zeros((2, 3)), 0
        # A third of the memory is for a tile and its factor, and the rest for cached rows.
        self.largest_tile = int(min(max((settings.memory / 3 / 16) ** 0.5, _FEWEST_NEW), _LARGEST_TILE))
        self.restart(dtype)

    def restart(self, dtype: type) -> None:
        """Compute the residual afresh, and go on in this precision."""
        self.gram, self.dtype = self.source.in_precision(dtype), dtype
        self.rounding = self.gram.row_rounding(self.rows, dtype)
        if worth_storing(self.gram, dtype):
            self.gram = RowCache(self.gram, self.rows, dtype, self.settings.memory * 2 // 3)
        self.residual = self.target - self.fitted(slice(None), dtype)
        # Each move adds its rounding errors to the residual, and they add up as independent ones do.
        self.variance = float(np.square(self.beta.sum(axis=0) * self.rounding).sum())

    def fitted(self, positions: np.ndarray | slice, dtype: type, since: np.ndarray | float = 0.0) -> np.ndarray:
        """K(β − since) at some of the problem's rows."""
        change, columns = self.beta.sum(axis=0) - since, self.rows[positions]
        moved = change.nonzero()[0]
        if not len(moved):
            return np.zeros(len(columns))
        return self.gram.combine(self.rows[moved], change[moved], columns, dtype)

    def gap(self) -> float:
        return survey(self.residual.ravel(), self.beta.ravel(), self.bound.ravel(), self.per_sign, self.marks)[0]

    def clearance(self) -> np.ndarray:
        """For each row, how far its residual may be wrong before it could be a violator."""
        self.gap()
        flat = clearance(self.residual.ravel(), self.beta.ravel(), self.bound.ravel(), self.per_sign, self.marks)
        return flat.reshape(self.beta.shape).min(axis=0)

    def noise(self) -> float:
        """A generous estimate of the rounding error in the residual."""
        return self.variance**0.5

    def widen(self, bound: np.ndarray, ratio: float, must_scale: bool) -> None:
        """Move on to bounds ``ratio`` times as wide."""
        bound = np.atleast_2d(bound)
        factor = warm_factor(self.beta.ravel(), self.bound.ravel(), ratio, must_scale)
        if factor != 1:
            self.beta = np.where(self.beta == self.bound, bound, self.beta * factor)
            self.residual = self.target - factor * (self.target - self.residual)
            self.variance *= factor**2
        self.bound, self.n_iter = bound, 0

    def run(self, tol: float, noise_share: float) -> None:
        """Descend until the gap is below ``tol`` or ``noise_share`` of the noise, or progress stops."""
        while self._run_shrinking(tol, noise_share) and self.gap() >= max(tol, noise_share * self.noise()):
            pass

    def _run_shrinking(self, tol: float, noise_share: float) -> bool:
        """One pass that sets aside rows as they settle. Return whether the rest converged."""
        active, least_gap, patience = _ActiveSet(self), np.inf, _PATIENCE
        while True:
            check_cancelled()
            gap, n_free = survey(*active.flat(), self.marks)
            goal = max(tol, noise_share * self.noise())
            if not gap >= goal or not patience or self.n_iter == self.settings.max_iter:
                active.close()
                return gap < goal
            if least_gap < np.inf and len(active.rows) > 2 * _FEWEST_NEW:
                active.shrink()
            descended = self._round(active, n_free, gap, goal)
            patience = _PATIENCE if descended or gap < 0.9 * least_gap else patience - 1
            least_gap = min(gap, least_gap)

    def _round(self, active: _ActiveSet, n_free: int, gap: float, goal: float) -> bool:
        """Solve one tile. Return whether the objective fell by more than rounding could explain."""
        residual, beta, bound, per_sign = active.flat()
        # Each round pays for the free variables' rows, so it should bring in a fair number of others.
        n_new = max(_FEWEST_NEW, n_free // 2, int(5 * len(active.rows) ** 0.5))
        if self.n_iter > _HARD * len(beta) and n_free + _FEWEST_NEW <= self.largest_tile:
            all_free, n_new = True, min(n_new, self.largest_tile - n_free)
        else:
            all_free = n_free + n_new <= min(self.largest_tile, _USUAL_TILE)
            n_new = n_new if all_free else min(self.largest_tile, _USUAL_TILE) // 2
        chosen = choose(
            residual, beta, bound, per_sign, self.marks, active.recent.ravel(), all_free, n_new, self.n_iter
        )
        rows = active.rows.take(chosen, mode="wrap")
        tol = goal if len(chosen) == len(beta) else max(0.8 * goal, _TILE_GAP * gap)
        steps = self.settings.max_iter - self.n_iter if self.settings.max_iter >= 0 else -1
        before, slopes = beta[chosen], residual[chosen]
        results, report = np.empty((2, 1, len(chosen))), np.empty((1, 4))
        tile = self.gram.block(rows, rows, self.dtype)
        solve_tile(tile, slopes, before, bound[chosen], per_sign, _UNSCALED, True, tol, steps, results, report)
        beta[chosen] = results[0, 0]
        change = results[0, 0] - before
        moved = change.nonzero()[0]
        active.residual -= self.gram.combine(rows[moved], change[moved], active.rows, self.dtype)
        errors = change * self.rounding[active.positions.take(chosen, mode="wrap")]
        self.n_iter, self.variance = (
            self.n_iter + int(report[0, STEPS]),
            self.variance + float(errors.dot(errors)),
        )
        return change.dot(slopes + results[1, 0]) / 2 > self.noise() * change.dot(change) ** 0.5
