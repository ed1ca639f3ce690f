"""The linear kernel: the same problem as any other, by the route that suits the data's shape."""

import contextlib
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from mercer._contract.arrays import dense
from mercer._machine.costs import SMALL_PROBLEM
from mercer._machine.threads import single_threaded_blas
from mercer.dual.coordinate import descend_coordinates
from mercer.dual.effort import REMEDY, PrecisionError
from mercer.dual.primal import solve_primal
from mercer.dual.problem import Problem, Settings, Solution, nearest_start
from mercer.dual.solver import Paths, proved_by_normal, solve_many, solve_path
from mercer.kernels import Linear
from mercer.kernels.gram import UNIT
from mercer.kernels.points import Points, shifted, squared_norms
from mercer.kernels.sums import row_sums

_NARROW = 400  # columns up to which Newton's method on w is the fastest route
_TINY, _SMALL = 2000, 20_000  # entries


def solve_linear_path(X: Any, problem: Problem, scales: Sequence[float], settings: Settings) -> list[Solution]:
    """``solve_path`` for K = XXᵀ. Each solution carries its ``normal`` w, which holds more digits than Xᵀβ."""
    X, centre = _moved_rows(X, problem.rows, settings.memory)
    problem = problem._replace(rows=np.arange(X.shape[0]))
    total = 0.0 if problem.start is None or problem.per_sign else float(problem.start.sum())
    # BLAS takes no threads for a small matrix, and limiting them costs as much as its fit.
    with single_threaded_blas() if math.prod(X.shape) >= _TINY else contextlib.nullcontext():
        # With Σβ fixed, moving the origin changes only the target and the intercept.
        if centre.any() and abs(total) > 1e-9 * np.abs(problem.bound).min():
            problem = problem._replace(target=problem.target - total * (X @ centre))
        solutions = _route(X, problem, scales, settings)
        normals = [solution.normal + total * centre for solution in solutions]
        return [
            one._replace(levels=one.levels - w @ centre, limits=one.limits - w @ centre, normal=w)
            for one, w in zip(solutions, normals, strict=True)
        ]


def solve_many_linear(
    X: Any, problem: Problem, edges: np.ndarray, blocks: list[int], scales: Sequence[float], settings: Settings
) -> Paths | None:
    """``solve_many`` for K = XXᵀ, with the normals; or None if some problem needs a route of its own."""
    used, rows = np.unique(problem.rows, return_inverse=True)
    X, centre = _moved_rows(X, used, settings.memory)
    if not _has_small_terms(X, scales[-1] * np.abs(problem.bound).max()):
        return None
    # A tiny cost's aim goes by the spread of a problem's own rows, which may lie far from the common centre.
    gram, some = Linear().gram(X), np.arange(0, len(rows) - 1, len(rows) // 64 + 1)
    spread = Points.usual(squared_norms(X[rows[some]] - X[rows[some + 1]])) / 2 or gram.magnitude
    settings = settings._replace(settle=False, relative=settings.relative * min(spread / gram.magnitude, 1))
    try:
        paths = solve_many(gram, problem._replace(rows=rows), edges, blocks, scales, settings)
    except PrecisionError:
        return None
    if not _keeps_digits(paths.beta, gram.sizes[rows], edges, settings.tol):
        return None
    normals = sp.vstack([sp.csr_array((beta, rows, edges)) for beta in paths.beta], format="csr") @ X
    with single_threaded_blas():
        return paths._replace(level=paths.level - (normals @ centre).reshape(paths.level.shape), normals=normals)


def _moved_rows(X: Any, rows: np.ndarray, memory: int) -> tuple[Any, np.ndarray]:
    """A float64 copy of some rows, less the columns' far offsets; and those offsets."""
    X = X[rows].astype(np.float64, copy=False)
    size = math.prod(X.shape)
    if sp.issparse(X) and (size < _SMALL or (X.nnz > 0.08 * size and 16 * size < memory)):
        X = X.toarray()
    if (centre := _far_offsets(X)).any():
        X = shifted(X, centre) if sp.issparse(X) else np.subtract(X, centre, out=X)
    return X, centre


def _far_offsets(X: Any) -> np.ndarray:
    """The median of each column that lies far from zero for its spread, and zero for the others."""
    points = Points(X, centred=True)
    offset = points.origin.nonzero()[0]
    spread = np.abs(dense(points.sample[:, offset]) - points.origin[offset]).mean(axis=0)
    centre = points.origin.copy()
    centre[offset[np.abs(centre[offset]) <= 10 * spread]] = 0
    return centre


def _is_tall(n_variables: int, shape: tuple[int, ...]) -> bool:
    return n_variables > SMALL_PROBLEM and shape[1] <= min(_NARROW, shape[0] // 2)


def _has_small_terms(X: Any, largest_bound: float) -> bool:
    return bool(min(largest_bound, 1e3) * squared_norms(X).max() < 5e7)


def suits_gram(X: Any, n_rows: int, largest_bound: float) -> bool:
    """Whether problems on that many rows of X would be solved through their Gram matrix, as X stands."""
    is_plain = isinstance(X, np.ndarray) and largest_bound < np.inf
    return is_plain and not _is_tall(n_rows, (n_rows, X.shape[1])) and _has_small_terms(X, largest_bound)


def _route(X: Any, problem: Problem, scales: Sequence[float], settings: Settings) -> list[Solution]:
    """Try the likelier of the primal and the dual route, and the other if that fails."""
    large = problem.bound.size > SMALL_PROBLEM

    def stages() -> Iterable[tuple[Problem, float]]:
        magnitude = Points(X, centred=False).typical_distance(power=2) / 2 or 1.0
        return zip(map(problem.scaled, scales), settings.aims(problem, magnitude, scales)[0], strict=True)

    def primal(settings: Settings) -> list[Solution]:
        return [_solve_through_w(X, stage, settings, aim) for stage, aim in stages()]

    def dual(settings: Settings) -> list[Solution]:
        if large and sp.issparse(X) and settings.max_iter < 0:
            return [_solve_sparse(X, stage, settings, aim) for stage, aim in stages()]
        return _solve_by_kernel(X, problem, scales, settings)

    if _is_tall(problem.bound.size, X.shape):
        primal_first = True
    elif sp.issparse(X):  # one column that dwarfs the others stalls coordinate descent
        squares = squared_norms(X.T)
        primal_first = large and squares.max() > 0.9 * squares.sum()
    else:
        primal_first = X.shape[1] <= _NARROW and not _has_small_terms(X, scales[-1] * np.abs(problem.bound).max())
    first, second = (primal, dual) if primal_first else (dual, primal)
    try:
        return first(settings._replace(settle=False))
    except PrecisionError:
        pass
    try:
        return second(settings)
    except PrecisionError:
        if not settings.settle or settings.tol >= Settings().tol:
            raise
    return first(settings)


def _solve_through_w(X: Any, problem: Problem, settings: Settings, aim: float) -> Solution:
    """The primal route proves the conditions on w's residuals. It remains to show that w is Xᵀβ."""
    found = solve_primal(X, problem, settings, aim)
    merged = np.atleast_2d(found.beta).sum(axis=0)
    error = merged @ X - found.normal
    if found.cut_short or found.gap + np.ptp(X @ error) <= max(2 * settings.tol, 1.1 * found.gap):
        return found
    sizes = np.abs(merged) @ abs(X)
    if UNIT[np.float64] * (abs(X) @ sizes).max() < settings.tol / 100:  # β can hold the digits, so it must
        return _solve_by_kernel(X, problem._replace(start=nearest_start(problem, found.beta)), [1.0], settings)[0]
    # Otherwise w is the answer, and exact for columns that differ from these by a millionth.
    if (np.maximum(np.abs(error) - 1e-6 * sizes, 0) @ dense(abs(X).max(axis=0)).ravel()) < settings.tol / 10:
        return found
    raise PrecisionError(f"Float64 cannot resolve this problem: w and its support vectors disagree. {REMEDY}")


def _solve_sparse(X: Any, problem: Problem, settings: Settings, aim: float) -> Solution:
    found = descend_coordinates(X, problem, settings._replace(tol=aim))
    if found.gap < aim:
        return proved_by_normal(X, problem, found.beta, found.normal, found.n_iter, False, settings)
    return _solve_by_kernel(X, problem._replace(start=found.beta), [1.0], settings)[0]


def _keeps_digits(beta: np.ndarray, sizes: np.ndarray, edges: np.ndarray, tol: float) -> bool:
    """Whether the proofs for β hold for w = Xᵀβ too. Forming w rounds again, which matters if the terms are huge."""
    terms = np.add.reduceat(np.abs(beta) * sizes, edges[:-1], axis=-1) * np.maximum.reduceat(sizes, edges[:-1])
    return bool((np.diff(edges) * UNIT[np.float64] * terms).max() < tol / 200)


def _solve_by_kernel(X: Any, problem: Problem, scales: Sequence[float], settings: Settings) -> list[Solution]:
    gram, solutions = Linear().gram(X), []
    for one, scale in zip(solve_path(gram, problem, scales, settings), scales, strict=True):
        merged = np.atleast_2d(one.beta).sum(axis=0)
        if _keeps_digits(merged, gram.sizes, np.array([0, len(merged)]), settings.tol):
            solutions.append(one._replace(normal=merged @ X))
        else:
            normal = merged @ X if sp.issparse(X) else row_sums(X.T * merged)
            solutions.append(
                proved_by_normal(X, problem.scaled(scale), one.beta, normal, one.n_iter, one.cut_short, settings)
            )
    return solutions
