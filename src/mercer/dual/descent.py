"""The outer level: pick a tile, solve it, and update the residual for the variables that moved."""

import numpy as np

from mercer.dual.optimality import clearance, survey
from mercer.dual.problem import Problem, Settings
from mercer.dual.selection import choose
from mercer.dual.tile import solve_tile, warm_factor
from mercer.kernels.gram import Gram
from mercer.kernels.stored import RowCache, worth_storing
from mercer.threads import check_cancelled

import os
K = dict(new=256, big=2048, inner=0.1, shrink=0.0, drop=0.75, grow=0.25, verbose=0)
_UNSCALED = np.ones(1)
_PATIENCE = 30  # rounds without progress


class Descent:
    """The state of one problem. Arrays of variables have shape (copies, n), as rows of K may serve twice."""

    def __init__(self, gram: Gram, problem: Problem, settings: Settings, dtype: type) -> None:
        self.source, self.settings = gram, settings
        self.rows, self.per_sign = problem.rows, problem.per_sign
        self.target, self.bound = np.atleast_2d(problem.target, problem.bound)
        self.beta = np.zeros(self.target.shape) if problem.start is None else np.atleast_2d(problem.start).copy()
        self.marks = np.zeros((2, 3))
        self.n_iter = 0
        self.restart(dtype)

    def restart(self, dtype: type) -> None:
        """Compute the residual afresh, and go on in this precision."""
        self.gram, self.dtype = self.source, dtype
        if worth_storing(self.source, dtype):
            self.gram = RowCache(self.source, self.rows, dtype, self.settings.memory * 3 // 4)
        self.residual = self.target - self.fitted(self.rows, self.dtype)
        # Rounding errors in the residual add up as the root of this sum of the squares of all moves.
        self.travel = float(np.square(self.beta).sum())

    def fitted(self, columns: np.ndarray, dtype: type, since: np.ndarray | float = 0.0) -> np.ndarray:
        """K(β − since) at some rows."""
        change = self.beta.sum(axis=0) - since
        moved = np.flatnonzero(change)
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
        return self.gram.rounding(self.dtype) * self.travel**0.5

    def widen(self, bound: np.ndarray, ratio: float, must_scale: bool) -> None:
        """Move on to bounds ``ratio`` times as wide."""
        bound = np.atleast_2d(bound)
        factor = warm_factor(self.beta.ravel(), self.bound.ravel(), ratio, must_scale)
        if factor != 1:
            self.beta = np.where(self.beta == self.bound, bound, self.beta * factor)
            self.residual = self.target - factor * (self.target - self.residual)
            self.travel *= factor**2
        self.bound = bound

    def run(self, tol: float, noise_share: float) -> None:
        """Descend until the gap is below ``tol`` or ``noise_share`` of the noise, or progress stops."""
        while self._run_shrinking(tol, noise_share) and self.gap() >= max(tol, noise_share * self.noise()):
            pass

    def _run_shrinking(self, tol: float, noise_share: float) -> bool:
        """One pass that sets aside rows as they settle, then catches them up. Return whether it converged."""
        active = np.arange(len(self.rows))
        rows, residual, beta, bound = self.rows, self.residual.copy(), self.beta.copy(), self.bound
        keep = np.ones(beta.size, bool)
        set_aside = []
        least_gap, patience, lasted = np.inf, _PATIENCE, 0
        while True:
            check_cancelled()
            state = residual.ravel(), beta.ravel(), bound.ravel(), self.per_sign
            gap, n_free = survey(*state, self.marks)
            goal = max(tol, noise_share * self.noise())
            if not gap >= goal or not patience or self.n_iter == self.settings.max_iter:
                break
            if lasted and len(active) > 2 * K["new"]:
                near = (clearance(*state, self.marks) <= K["shrink"] * gap).reshape(beta.shape).any(axis=0)
                if near.mean() < K["drop"]:
                    self.beta[:, active], self.residual[:, active] = beta, residual
                    set_aside.append((active[~near], self.beta.sum(axis=0)))
                    active, rows = active[near], rows[near]
                    residual, beta, bound = (np.compress(near, array, axis=1) for array in (residual, beta, bound))
                    keep = np.compress(near, keep.reshape(len(beta), -1), axis=1).ravel()
                    state = residual.ravel(), beta.ravel(), bound.ravel(), self.per_sign
            largest = K["big"]
            n_new = max(K["new"], int(K["grow"] * n_free))
            if n_free + n_new <= largest:
                keep[:] = True
            else:
                n_new = largest // 2
                keep[np.flatnonzero(keep)[largest // 2 :]] = False
            taken = choose(*state, keep, n_new)
            chosen = np.flatnonzero(taken)
            keep = taken & ~keep
            whole = len(chosen) == beta.size
            inner = goal if whole else max(0.8 * goal, K["inner"] * gap)
            step, gain = self._solve_tile(rows[chosen % len(rows)], *(array[chosen] for array in state[:3]), inner)
            moved = np.flatnonzero(step != state[1][chosen])
            change = step[moved] - state[1][chosen[moved]]
            state[1][chosen] = step
            residual -= self.gram.combine(rows[chosen[moved] % len(rows)], change, rows, self.dtype)
            self.travel += float(np.square(change).sum())
            if K["verbose"]: print(f"gap {gap:.4f} act {len(rows)} free {n_free} tile {len(chosen)} moved {len(moved)} it {self.n_iter}")
            progressed = gap < 0.9 * least_gap or gain > self.noise() * np.abs(change).sum()
            least_gap, patience = min(gap, least_gap), _PATIENCE if progressed else patience - 1
            lasted += 1
        self.beta[:, active], self.residual[:, active] = beta, residual
        for positions, since in set_aside:
            self.residual[:, positions] -= self.fitted(self.rows[positions], self.dtype, since)
        return gap < goal

    def _solve_tile(
        self, rows: np.ndarray, residual: np.ndarray, beta: np.ndarray, bound: np.ndarray, tol: float
    ) -> tuple[np.ndarray, float]:
        """The tile's new variables, and a bound on how far they lower the objective."""
        tile = self.gram.block(rows, rows, self.dtype)
        betas, report = np.empty((1, len(rows))), np.empty((1, 4))
        max_steps = self.settings.max_iter - self.n_iter if self.settings.max_iter >= 0 else -1
        solve_tile(tile, residual, beta, bound, self.per_sign, _UNSCALED, True, tol, max_steps, betas, report)
        self.n_iter += int(report[0, 1])
        return betas[0], float(np.einsum("i,i", betas[0] - beta, residual))
