"""The one problem that every formulation reduces to, and what the solver returns."""

from typing import Any, NamedTuple

import numpy as np

from mercer._machine.jit import jit
from mercer.dual.optimality import group_of
from mercer.kernels.sums import writable

_FINEST = 1e-11  # aim, as a share of the target


class Problem(NamedTuple):
    """Minimise ½ βᵀKβ − targetᵀβ, with each βᵢ between 0 and ``bound[i]`` and Σβ held at its starting value.

    This is LIBSVM's problem with the labels folded in: βᵢ = yᵢαᵢ, and a negative bound means yᵢ = −1.
    No bound is zero. ``target``, ``bound`` and ``start`` have shape (n,), or (2, n) where two variables share
    each row of K, as in regression.
    """

    rows: np.ndarray  # (n,) positions in the Gram matrix
    target: np.ndarray
    bound: np.ndarray
    start: np.ndarray | None = None  # feasible; zero by default
    per_sign: bool = False  # hold the sums of the positive and of the negative variables apart: the nu forms

    def variable_rows(self) -> np.ndarray:
        """The row of K for each variable, in the order of ``bound.ravel()``."""
        return self.rows if self.bound.ndim == 1 else np.concatenate([self.rows, self.rows])

    def scaled(self, factor: float) -> "Problem":
        """The problem with its bounds and its start multiplied by ``factor``."""
        return self._replace(bound=self.bound * factor, start=None if self.start is None else self.start * factor)


class Solution(NamedTuple):
    """A minimiser. With r = target − Kβ, no βᵢ that can rise has rᵢ above the rⱼ of one that can fall by
    more than ``gap``, rounding errors included: a bound on LIBSVM's measure of the KKT violation."""

    beta: np.ndarray
    levels: np.ndarray  # r on the free variables: the intercept, or with ``per_sign`` one for each sign
    gap: float
    n_iter: int
    cut_short: bool = False  # by ``max_iter``
    normal: Any = None  # w, from the linear solvers
    limits: Any = None  # for each level, the most that r can be where β can rise, and the least where it can fall


class Settings(NamedTuple):
    tol: float = 1e-3
    max_iter: int = -1
    memory: int = 1 << 28  # bytes for working sets and cached rows
    settle: bool = True  # where float64 cannot reach tol but comes close: warn, rather than raise
    relative: float = np.inf  # aim also for this share of what one variable can add to a residual

    def aims(self, problem: Problem, magnitude: float, scales: Any, edges: Any = None) -> np.ndarray:
        """The gap to aim for, with a row for each problem between the ``edges`` and a column for each scale.

        At a tiny cost all of Kβ is below ``tol``, which alone would accept almost any β.
        """
        share, sizes = self.relative * magnitude, abs(problem.bound.ravel())
        if not float(sizes.min()) * share * scales[0] < self.tol:
            return np.full((1 if edges is None else len(edges) - 1, len(scales)), self.tol)
        usual = sizes.mean() if edges is None else np.add.reduceat(sizes, edges[:-1]) / np.diff(edges)
        finest = _FINEST * abs(problem.target).max() or _FINEST * self.tol
        return np.fmin(np.maximum(np.outer(usual * share, scales), finest), self.tol)


def checked_problem(problem: Problem, n_rows: int) -> Problem:
    """The problem in the arrays that compiled code reads, or a ``ValueError``."""
    rows = np.ascontiguousarray(problem.rows, np.int64)
    if rows.ndim != 1 or not len(rows) or rows.view(np.uint64).max() >= n_rows:
        raise ValueError(f"A problem's rows must be a list of positions in its Gram matrix, from 0 to {n_rows - 1}.")
    arrays = [None if part is None else writable(part) for part in problem[1:4]]
    if {part.shape for part in arrays if part is not None} not in ({rows.shape}, {(2, len(rows))}):
        raise ValueError(f"target, bound and start must all have the shape ({len(rows)},), or all (2, {len(rows)}).")
    return Problem(rows, *arrays, bool(problem.per_sign))  # type: ignore[arg-type, call-arg]


def fill_in_order(room: np.ndarray, amount: float) -> np.ndarray:
    """Share out ``amount``, filling each place to its ``room`` before the next."""
    room = np.minimum(room, amount)
    return np.clip(amount - (np.cumsum(room) - room), 0, room)


@jit
def _make_feasible(beta: np.ndarray, bound: np.ndarray, start: np.ndarray, edges: np.ndarray, per_sign: bool) -> None:
    for k in range(len(beta)):
        inside = min(max(beta[k], min(bound[k], 0.0)), max(bound[k], 0.0))
        beta[k] = bound[k] if abs(inside) > (1 - 1e-12) * abs(bound[k]) else inside  # a rescaled guess may just miss
    for problem in range(len(edges) - 1):
        for group in range(1 + per_sign):
            missing = 0.0
            for k in range(edges[problem], edges[problem + 1]):
                missing += start[k] - beta[k] if group_of(bound[k], per_sign) == group else 0.0
            # Free variables first, then those on a bound, and those at zero last.
            for turn in range(3):
                for k in range(edges[problem], edges[problem + 1] if missing else 0):
                    if (2 if beta[k] == 0 else int(beta[k] == bound[k])) == turn and group_of(
                        bound[k], per_sign
                    ) == group:
                        limit = max(bound[k], 0.0) if missing > 0 else min(bound[k], 0.0)
                        room = limit - beta[k]
                        beta[k], missing = (
                            (beta[k] + missing, 0.0) if abs(missing) < abs(room) else (limit, missing - room)
                        )


def nearest_start(problem: Problem, guess: np.ndarray, edges: np.ndarray | None = None) -> np.ndarray:
    """A feasible start close to ``guess``, for each of the problems between the ``edges``. Few variables are moved."""
    beta, bound = np.array(guess, np.float64, order="C").ravel(), writable(problem.bound).ravel()
    start = np.zeros(len(beta)) if problem.start is None else writable(problem.start).ravel()
    _make_feasible(beta, bound, start, np.array((0, len(beta))) if edges is None else edges, bool(problem.per_sign))
    return beta.reshape(problem.bound.shape)
