"""The outer level: pick a working set S, minimise over it with the other variables held, and repeat.

Over S the problem has the same form, with the block K[S, S] and the residuals r[S]. Its move Δβ[S] then updates
every residual, as r ← r − K[:, S] Δβ[S]. That sum is where most kernel values are computed.
"""

from typing import Any

import numpy as np

from mercer._machine.threads import single_threaded_blas
from mercer.dual.active import ActiveSet, Choice, Moves
from mercer.dual.effort import REMEDY, Effort, PrecisionError, factor_nanoseconds
from mercer.dual.inner import NO_MEMBERS, Manner, solve_sets
from mercer.dual.interior import USUAL_ITERATIONS, interior_point
from mercer.dual.optimality import clearance, drop_crumbs, survey
from mercer.dual.problem import Problem, Settings
from mercer.dual.proof import Proof, prove, summing_doubts
from mercer.dual.routes import break_even_share, most_variables
from mercer.dual.selection import FEWEST_NEW
from mercer.dual.starts import warm_factor
from mercer.kernels.gram import UNIT, Gram, median
from mercer.kernels.maps import UNMAPPED
from mercer.kernels.precision import precise_sums
from mercer.kernels.stored import RowCache, worth_caching

LARGEST_SET, _FIRST_LEAP = 4096, 1024  # variables; rows
_SET_GAP = 0.15  # the share of the gap that a working set leaves
_PATIENCE = 30  # rounds without progress
_SETBACKS = 5  # passes that fail to halve the gap
_CRAWLING = 2e5  # nanoseconds of descent for each variable: some five hundred steps
_USUAL_ROUNDINGS = {np.float32: 16, np.float64: 2}  # in a kernel value and its sum
_UNSCALED, _NO_CHANGE = np.ones(1), np.empty(0)


class Descent:
    """The state of one problem. Arrays of variables have shape (copies, n), as rows of K may serve twice."""

    def __init__(self, gram: Gram, problem: Problem, settings: Settings, dtype: type, beta: Any, n_iter: int) -> None:
        self.source, self.settings, self.rows = gram, settings, problem.rows
        self.per_sign, self.target = problem.per_sign, np.atleast_2d(problem.target)
        # A third of the memory is for a working set's block and its factor, and the rest for cached rows.
        self.most = most_variables(settings.memory / 3)
        self.largest_set = min(max(self.most, FEWEST_NEW), LARGEST_SET)
        self.unit = float(np.abs(self.target).max())
        self.full_state = np.empty((3, *self.target.shape))
        self.residual, self.beta, self.bound = self.full_state
        self._begin_stage(problem, n_iter)
        self.beta[:] = 0 if beta is None else np.clip(beta, np.minimum(self.bound, 0), np.maximum(self.bound, 0))
        self.largest_start = float(np.abs(self.beta).max())
        self.gap, self.thresholds, self.has_stalled = np.inf, np.zeros((2, 3)), False  # as ``run`` left them
        self.dtype: type = object
        self.whole_block: np.ndarray | None = None
        self.newton_is_next, self.stages_left = True, 1
        self.restart(dtype)

    def _begin_stage(self, problem: Problem, n_iter: int) -> None:
        self.problem, self.bound[:], self.may_have_crumbs = problem, problem.bound, True
        self.n_iter, self.effort, self.leapt = n_iter, Effort(len(self.rows)), 0  # the rows of the last leap
        self._plan_leap()

    def restart(self, dtype: Any, precisely: bool = False) -> None:
        """Compute the residual afresh, and go on in this precision."""
        if dtype is not self.dtype:
            self.gram, self.dtype, self.whole_block = self.source.in_precision(dtype), dtype, None
            self.scales = self.gram.row_scales(dtype)[self.rows]
            if not self.scales.max() ** 2 < np.inf:
                raise PrecisionError("The kernel's values overflow. Scale the data, or lower gamma or the degree.")
            usual_scale = median(self.scales[:: len(self.rows) // 64 + 1]) or 1.0
            self.usual_error = _USUAL_ROUNDINGS[dtype] * UNIT[dtype] * self.gram.magnitude / usual_scale
            if worth_caching(self.gram):
                self.gram = RowCache(self.gram, self.rows, dtype, self.settings.memory * 2 // 3)
        merged = self.beta.sum(axis=0)
        if precisely:
            used = merged.nonzero()[0]
            sums, doubts = precise_sums(self.gram, self.rows[used], merged[None, used], self.rows)
        else:
            sums, doubts = self._combine(self.rows, self.beta, self.rows), np.zeros((1, len(self.rows)))
        self.residual[:] = self.target - sums
        # The residuals had these doubts when β was ``checked``. The moves since add their own.
        self.doubts, self.checked = np.tile(doubts, len(self.beta)), self.beta * precisely
        # The squares of the exposure (see ``precision.py``) of all the moves in the residual, and of those since.
        self.variance = self.unchecked = 0.0 if precisely else float(np.square(merged * self.scales).sum())

    def _combine(self, rows: np.ndarray, variables: np.ndarray, columns: np.ndarray) -> np.ndarray:
        weights = variables[0] if len(variables) == 1 else variables[0] + variables[1]
        used = (weights != 0).nonzero()[0]
        if not len(used):
            return np.zeros(len(columns))
        return self.gram.combine(rows[used], weights[used], columns, self.dtype)

    def noise(self) -> float:
        """The usual rounding error in a residual. It tells when to stop trying, and never what is solved."""
        return self.usual_error * self.variance**0.5

    def prove(self, aim: float) -> Proof:
        """Bound the violation, recomputing what stands in the way of ``aim``."""
        if self.may_have_crumbs and self.gap < aim < np.inf:
            before, self.may_have_crumbs = self.beta.copy(), False
            if drop_crumbs(self.beta.reshape(-1), self.bound.reshape(-1), self.per_sign, self.largest_start):
                self.residual -= self._combine(self.rows, self.beta - before, self.rows)
        edges, moved = np.array((0, self.beta.size)), (self.beta - self.checked).reshape(1, -1)
        self.doubts += summing_doubts(self.gram, self.problem, edges, moved, self.dtype, self.unchecked**0.5)
        self.checked[:], self.unchecked = self.beta, 0.0
        finer: list[type] = [np.float64] if self.dtype is np.float32 else []
        if finer and self.variance > 4 * np.square(self.beta.sum(axis=0) * self.scales).sum():
            # The moves were far longer than the answer, so a fresh sum in float32 may well do.
            fresh = summing_doubts(self.gram, self.problem, edges, self.beta.reshape(1, -1), self.dtype)
            finer = [np.float32, *finer] if median(fresh[0]) < aim / 2 else finer
        results, aims = self.full_state[:2].reshape(2, 1, -1), np.full((1, 1), aim)
        return prove(self.gram, self.problem, edges, _UNSCALED, results, aims, self.doubts, finer)

    def widen(self, problem: Problem, ratio: float) -> None:
        """Move on to a problem whose bounds are ``ratio`` times as wide."""
        factor = warm_factor(self.beta.ravel(), self.bound.ravel(), ratio, problem.start is not None)
        if factor != 1:
            self.beta[:] = np.where(self.beta == self.bound, problem.bound, self.beta * factor)
            self.residual[:] = self.target - factor * (self.target - self.residual)
            self.variance, self.unchecked = self.variance * factor**2, self.unchecked * factor**2
            self.doubts, self.checked = self.doubts * factor, self.checked * factor
        self._begin_stage(problem, 0)

    def is_cut_short(self) -> bool:
        return self.n_iter == self.settings.max_iter and self.gap < np.inf

    def is_lost(self) -> bool:
        """Whether rounding errors rival the targets. They can bend a flat direction, and lead far astray along it."""
        return not self.noise() < 0.5 * (self.unit or np.inf)

    def fall(self) -> float:
        """How far the objective is below that of β = 0."""
        return float(np.vdot(self.beta, self.target + self.residual)) / 2

    def rewind(self) -> None:
        self.beta[:] = 0 if self.problem.start is None else self.problem.start
        self.restart(np.float64)

    def _plan_leap(self) -> None:
        """Turn to the interior-point method, in a *leap*, once descent has cost as much as that will.

        A leap over some of the rows is no quicker way to the answer. It can show at once that there is none, though,
        so it comes first where the bounds are large enough for that.
        """
        n_rows, most = len(self.rows), max(self.largest_set, 2 * _FIRST_LEAP)
        rounding = float(np.abs(self.bound).max()) * self.source.magnitude * n_rows**0.5 * UNIT[np.float64]
        tries_a_part = not self.leapt and n_rows > 2 * _FIRST_LEAP and rounding > 1e-4 * self.unit > 0
        self.leap_rows = _FIRST_LEAP if tries_a_part else n_rows if self.leapt < n_rows <= most else 0
        wait = max(USUAL_ITERATIONS * factor_nanoseconds(self.leap_rows), _CRAWLING * self.beta.size)
        self.leap_at = self.effort.spent + wait if self.leap_rows else np.inf

    def may_leap(self) -> bool:
        return self.leap_rows > 0

    def leap(self, tol: float) -> None:
        """Solve for the rows that matter most by the interior-point method."""
        free = ((self.beta != 0) & (self.beta != self.bound)).any(axis=0)
        chosen = np.sort(
            np.lexsort([clearance(self.full_state, self.per_sign, self.thresholds), ~free])[: self.leap_rows]
        )
        rows, (residual, beta, bound) = self.rows[chosen], self.full_state[:, :, chosen]
        K, unit = self.gram.block(rows, rows)[:, : len(rows)], self.unit
        with single_threaded_blas():
            part = Problem(rows, residual, bound, beta, self.per_sign)
            self.beta[:, chosen] = interior_point(K, part, tol, unit, self.effort)
        self.leapt, self.largest_set = len(rows), max(self.largest_set, min(len(rows) + FEWEST_NEW, LARGEST_SET))
        self._plan_leap()
        self.restart(np.float64)
        # The objective has fallen by no more than targetᵀβ can be at the minimum, which bounds that β from below.
        least = self.fall() / (unit * len(self.rows) ** 0.5) if unit else 0
        if UNIT[np.float64] * self.gram.magnitude * least > max(self.settings.tol, 1e-3 * unit):
            raise PrecisionError(
                f"Float64 cannot resolve this problem: its dual coefficients have a norm of over {least:.1e}. {REMEDY}"
            )

    def run(self, tol: float, noise_share: float) -> None:
        """Descend until the gap is below ``tol`` or ``noise_share`` of the noise, or progress stops or crawls."""
        least_gap, setbacks = np.inf, 0
        while True:
            self.effort.spend(self.beta.size)
            # Where rows that were set aside keep undoing the work, passes can go round for ever. The last keeps all.
            self.has_stalled = not self._run_pass(tol, noise_share, shrinks=setbacks < _SETBACKS)
            self.gap, _ = survey(*self.full_state.reshape(3, -1), self.per_sign, self.thresholds)
            if self.has_stalled or not self.gap >= max(tol, noise_share * self.noise()):
                return
            least_gap, setbacks = min(self.gap, least_gap), setbacks + (self.gap > 0.5 * least_gap)

    def _run_pass(self, tol: float, noise_share: float, shrinks: bool) -> bool:
        """One pass, which may set rows aside as they settle. Return whether the rest converged."""
        active, fitted = ActiveSet(self.full_state, self.rows, self.per_sign, self.most), _NO_CHANGE
        least_gap, patience = np.inf, _PATIENCE
        while True:
            goal = max(tol, noise_share * self.noise())
            may_shrink = shrinks and least_gap < np.inf
            choice = active.next_set(fitted, may_shrink, goal, self.n_iter, self.largest_set, self._worth_all())
            is_due = self.n_iter == self.settings.max_iter or self.effort.spent > self.leap_at
            if not len(choice.variables) or not patience or is_due:
                break
            moves = self._solve_set(active, choice, goal)
            fitted = _NO_CHANGE
            if len(moves.columns):
                fitted = self.gram.combine(moves.rows, moves.changes, moves.columns, self.dtype)
            self.variance, self.unchecked = self.variance + moves.variance, self.unchecked + moves.variance
            # Progress is a smaller gap, or a fall of the objective that rounding cannot explain.
            patience = _PATIENCE if moves.slope > self.noise() or choice.gap < 0.9 * least_gap else patience - 1
            least_gap = min(choice.gap, least_gap)
        for positions, movers, changes in active.close():
            fitted = self._combine(self.rows[movers], changes, self.rows[positions])
            for residual in self.residual:
                residual[positions] -= fitted
        return choice.gap < goal

    def _worth_all(self) -> float:
        """The size from which a working set should take every variable."""
        share = break_even_share(self.source, self.beta.size, self.stages_left, self.whole_block is not None)
        return share * self.beta.size if self.beta.size <= self.largest_set else np.inf

    def _solve_set(self, active: ActiveSet, choice: Choice, goal: float) -> Moves:
        rows, size = self.rows[choice.positions], len(choice.variables)
        tol = goal if size == len(active.rows) * active.copies else max(0.8 * goal, _SET_GAP * choice.gap)
        allowed = self.settings.max_iter - self.n_iter if self.settings.max_iter >= 0 else -1
        K, edges = self.whole_block if size == self.beta.size else None, np.array((0, size))
        if K is None:
            K = self.gram.block(rows, rows, self.dtype)
            self.whole_block = K if size == self.beta.size else self.whole_block
        solved, steps = np.empty((2, 1, size)), np.empty((1, 1), np.int64)
        # After a leap over all the rows the free variables are known, so Newton's method goes first, every other time.
        head_start = np.inf if self.leapt == len(self.rows) and self.newton_is_next else 0.0
        self.newton_is_next = not head_start
        manner, aims = Manner(self.per_sign, _UNSCALED, allowed, True, head_start), np.array(tol, ndmin=2)
        self.effort.spend(
            solve_sets(UNMAPPED, K, NO_MEMBERS, edges, choice.initial, manner, aims, solved, steps) + size**2
        )
        self.n_iter += int(steps[0, 0])
        return active.take(choice, solved, self.scales)
