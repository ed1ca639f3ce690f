"""The linear kernel: the same problem as any other, by the route that suits the data's shape."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from mercer.dual.coordinate import descend_coordinates
from mercer.dual.narrow import solve_narrow
from mercer.dual.one_tile import ONE_TILE
from mercer.dual.problem import Problem, Settings, Solution
from mercer.dual.solver import PrecisionError, solve_path
from mercer.kernels import Linear
from mercer.threads import single_threaded_blas

_NARROW = 400  # columns up to which Newton's method on w is the fastest route
_WIDEST = 3000  # columns up to which it can still rescue badly scaled data
_SMALL = 20_000  # entries


def solve_linear_path(
    X: Any, problem: Problem, scales: Sequence[float], settings: Settings
) -> list[Solution]:
    """``solve_path`` for K = XXᵀ. Each solution carries its ``normal`` w, which holds more digits than Xᵀβ."""
    X = X[problem.rows].astype(np.float64, copy=False)
    n_samples, n_features = X.shape
    if sp.issparse(X) and (n_samples * n_features < _SMALL or X.nnz > 0.08 * n_samples * n_features):
        X = X.toarray()
    problem, centre = problem._replace(rows=np.arange(n_samples)), np.zeros(n_features)
    total = 0.0 if problem.start is None or problem.per_sign else float(problem.start.sum())
    with single_threaded_blas():
        if not sp.issparse(X):
            # With Σβ fixed, moving the origin changes only the target and the intercept.
            sample = X[:: -(-n_samples // 63)]
            median = np.sort(sample, axis=0)[len(sample) // 2]
            centre = np.where(np.abs(median) > 10 * np.abs(sample - median).mean(axis=0), median, 0)
            if centre.any():
                X -= centre
            if abs(total) > 1e-9 * np.abs(problem.bound).min():
                problem = problem._replace(target=problem.target - total * (X @ centre))
        solutions = _route(X, problem, scales, settings)
        normals = [solution.normal + total * centre for solution in solutions]
        return [
            s._replace(levels=s.levels - w @ centre, normal=w)
            for s, w in zip(solutions, normals, strict=True)
        ]


def _route(X: Any, problem: Problem, scales: Sequence[float], settings: Settings) -> list[Solution]:
    n_features, large = X.shape[1], problem.bound.size > ONE_TILE
    stages = [problem.scaled(scale) for scale in scales]
    if large and n_features <= min(_NARROW, X.shape[0] // 2):
        return [solve_narrow(X, stage, settings) for stage in stages]
    try:
        if large and sp.issparse(X):
            return [_solve_sparse(X, stage, settings) for stage in stages]
        return _solve_by_kernel(X, problem, scales, settings)
    except PrecisionError:
        if n_features > _WIDEST:
            raise
        return [solve_narrow(X, stage, settings) for stage in stages]


def _solve_sparse(X: Any, problem: Problem, settings: Settings) -> Solution:
    solution = descend_coordinates(X, problem, settings)
    if solution.gap < settings.tol:
        return solution
    return _solve_by_kernel(X, problem._replace(start=solution.beta), [1.0], settings)[0]


def _solve_by_kernel(X: Any, problem: Problem, scales: Sequence[float], settings: Settings) -> list[Solution]:
    gram = Linear().gram(X)
    reach = min(scales[-1] * np.abs(problem.bound).max(), 1e3)
    if X.shape[1] <= _NARROW and not gram.rounding(np.float64) * reach < 1e-8:
        raise PrecisionError("The columns' scales are beyond the dual.")
    solutions = solve_path(gram, problem, scales, settings)
    return [s._replace(normal=np.atleast_2d(s.beta).sum(axis=0) @ X) for s in solutions]
