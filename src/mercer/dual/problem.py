"""The one problem that every formulation reduces to, and what the solver returns."""

from typing import Any, NamedTuple

import numpy as np


class Problem(NamedTuple):
    """Minimise ½ βᵀKβ − targetᵀβ, with each βᵢ between 0 and ``bound[i]`` and Σβ held at its starting value.

    This is LIBSVM's problem with the labels folded in: βᵢ = yᵢαᵢ, and a negative bound marks yᵢ = −1.
    No bound is zero. ``target``, ``bound`` and ``start`` have shape (n,), or (2, n) where two variables share
    each row of K, as in regression.
    """

    rows: np.ndarray  # (n,) positions in the Gram matrix
    target: np.ndarray
    bound: np.ndarray
    start: np.ndarray | None = None  # feasible; zero by default
    per_sign: bool = False  # hold the sums of the positive and of the negative variables apart: the nu forms

    def scaled(self, factor: float) -> "Problem":
        """The problem with its bounds and its start multiplied by ``factor``."""
        return self._replace(bound=self.bound * factor, start=None if self.start is None else self.start * factor)


class Solution(NamedTuple):
    """A minimiser. With r = target − Kβ, no βᵢ that can rise has rᵢ above the rⱼ of one that can fall by
    more than ``gap``: LIBSVM's measure of the KKT violation."""

    beta: np.ndarray
    levels: np.ndarray  # r on the free variables: the intercept, or with ``per_sign`` one for each sign
    gap: float
    n_iter: int
    cut_short: bool = False  # by ``max_iter``
    normal: Any = None  # w, from the linear solvers


class Settings(NamedTuple):
    tol: float = 1e-3
    max_iter: int = -1
    memory: int = 1 << 28  # bytes for tiles and cached rows
    settle: bool = True  # where float64 cannot reach tol but comes close: warn, rather than raise


def fill_in_order(room: np.ndarray, amount: float) -> np.ndarray:
    """Share out ``amount``, filling each place to its ``room`` before the next."""
    room = np.minimum(room, amount)
    return np.clip(amount - (np.cumsum(room) - room), 0, room)


def nearest_start(problem: Problem, guess: np.ndarray) -> np.ndarray:
    """A feasible start close to ``guess``. The sums are mended with as few variables as will do."""
    bound = problem.bound.ravel()
    low, high = np.minimum(bound, 0), np.maximum(bound, 0)
    beta = np.clip(guess.ravel(), low, high)
    beta = np.where(np.abs(beta) > (1 - 1e-12) * np.abs(bound), bound, beta)  # a rescaled guess may just miss them
    wanted = np.zeros(len(beta)) if problem.start is None else problem.start.ravel()
    # Free variables first, so that those on a bound stay there if they can.
    order = np.argsort(np.where(beta == 0, 2, beta == bound), kind="stable")
    for group in (order[bound[order] > 0], order[bound[order] < 0]) if problem.per_sign else (order,):
        missing = wanted[group].sum() - beta[group].sum()
        room = high[group] - beta[group] if missing > 0 else beta[group] - low[group]
        beta[group] += np.sign(missing) * fill_in_order(room, abs(missing))
    return np.clip(beta, low, high).reshape(problem.bound.shape)
