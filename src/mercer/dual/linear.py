"""The linear kernel: the same problem as any other, by the route that suits the data's shape."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from mercer.arrays import dense
from mercer.dual.coordinate import descend_coordinates
from mercer.dual.one_tile import ONE_TILE
from mercer.dual.primal import solve_primal
from mercer.dual.problem import Problem, Settings, Solution
from mercer.dual.solver import PrecisionError, solve_path
from mercer.kernels import Linear
from mercer.kernels.points import Points, shifted
from mercer.threads import single_threaded_blas

_NARROW = 400  # columns up to which Newton's method on w is the fastest route
_SMALL = 20_000  # entries


def solve_linear_path(X: Any, problem: Problem, scales: Sequence[float], settings: Settings) -> list[Solution]:
    """``solve_path`` for K = XXᵀ. Each solution carries its ``normal`` w, which holds more digits than Xᵀβ."""
    X = X[problem.rows].astype(np.float64, copy=False)
    n_samples, n_features = X.shape
    size = n_samples * n_features
    if sp.issparse(X) and (size < _SMALL or (X.nnz > 0.08 * size and 16 * size < settings.memory)):
        X = X.toarray()
    problem = problem._replace(rows=np.arange(n_samples))
    total = 0.0 if problem.start is None or problem.per_sign else float(problem.start.sum())
    with single_threaded_blas():
        # With Σβ fixed, moving the origin changes only the target and the intercept.
        centre = _far_offsets(X)
        if centre.any():
            if sp.issparse(X):
                X = shifted(X, centre)
            else:
                X -= centre
            if abs(total) > 1e-9 * np.abs(problem.bound).min():
                problem = problem._replace(target=problem.target - total * (X @ centre))
        solutions = _route(X, problem, scales, settings)
        normals = [solution.normal + total * centre for solution in solutions]
        return [s._replace(levels=s.levels - w @ centre, normal=w) for s, w in zip(solutions, normals, strict=True)]


def _far_offsets(X: Any) -> np.ndarray:
    """The median of each column that lies far from zero for its spread, and zero for the others."""
    points = Points(X, centred=True)
    offset = np.flatnonzero(points.origin)
    spread = np.abs(dense(points.sample[:, offset]) - points.origin[offset]).mean(axis=0)
    centre = points.origin.copy()
    centre[offset[np.abs(centre[offset]) <= 10 * spread]] = 0
    return centre


def _route(X: Any, problem: Problem, scales: Sequence[float], settings: Settings) -> list[Solution]:
    """Try the likelier of the primal and the dual route, and the other if that fails."""
    n_samples, n_features = X.shape
    large = problem.bound.size > ONE_TILE

    def primal() -> list[Solution]:
        return [solve_primal(X, problem.scaled(scale), settings) for scale in scales]

    def dual() -> list[Solution]:
        if large and sp.issparse(X) and settings.max_iter < 0:
            return [_solve_sparse(X, problem.scaled(scale), settings) for scale in scales]
        return _solve_by_kernel(X, problem, scales, settings)

    if large and n_features <= min(_NARROW, n_samples // 2):
        primal_first = True
    elif sp.issparse(X):  # one column that dwarfs the others stalls coordinate descent
        squares = np.bincount(X.indices, np.square(X.data), n_features)
        primal_first = large and squares.max() > 0.9 * squares.sum()
    else:
        reach = min(scales[-1] * np.abs(problem.bound).max(), 1e3) * np.einsum("ij,ij->i", X, X).max()
        primal_first = n_features <= _NARROW and not reach < 5e7
    first, second = (primal, dual) if primal_first else (dual, primal)
    try:
        return first()
    except PrecisionError:
        return second()


def _solve_sparse(X: Any, problem: Problem, settings: Settings) -> Solution:
    solution = descend_coordinates(X, problem, settings)
    if solution.gap < settings.tol:
        return solution
    return _solve_by_kernel(X, problem._replace(start=solution.beta), [1.0], settings)[0]


def _solve_by_kernel(X: Any, problem: Problem, scales: Sequence[float], settings: Settings) -> list[Solution]:
    solutions = solve_path(Linear().gram(X), problem, scales, settings)
    return [s._replace(normal=np.atleast_2d(s.beta).sum(axis=0) @ X) for s in solutions]
