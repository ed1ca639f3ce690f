"""The routes to the solutions of one `System`, of which the cheapest that is accurate is taken."""

import warnings

import numpy as np

from mercer._contract.arrays import dense
from mercer._machine.costs import COSTS, KRYLOV_STEP, REDUCTION, REFINEMENTS
from mercer._machine.memory import require_memory
from mercer.kernel_ridge.krylov import RESIDUAL, Operator, conjugate_gradients
from mercer.kernel_ridge.system import Factor, System, factor_time, finite, linear_features
from mercer.linalg.eigen import Tridiagonal, leading_eigenpairs
from mercer.linalg.interruption import matmul
from mercer.linalg.lapack import blas_threads_for
from mercer.linalg.rounding import EPSILON, GRAM_RESOLUTION

_MOST_STEPS = 1000
_LEAST_RANK, _MOST_RANK = 32, 4000  # of the preconditioner; beyond the latter, its own algebra outweighs the steps


def product_time(system: System, n_vectors: int) -> float:
    """The modelled nanoseconds of `System.times`."""
    return 2 * system.size**2 * (system.gram.cost + 2 * n_vectors * COSTS.product) + KRYLOV_STEP


def solve(system: System, alphas: np.ndarray, memory: float) -> np.ndarray:
    """The solutions u, of shape (n_alphas, n_targets, size), within so many bytes."""
    if len(alphas) > REDUCTION and 24 * system.size**2 < memory:
        reduced = Tridiagonal(finite(system.matrix()[: system.size]))
        least, greatest = reduced.extremes
        if least + alphas.min() > GRAM_RESOLUTION**2 * greatest:
            return reduced.solve_shifted(system.targets.T, alphas).transpose(1, 2, 0)
    with blas_threads_for(system.size):  # once, and not around each call
        return np.array([_solve_one(system, alpha, memory) for alpha in alphas.tolist()])


def _solve_one(system: System, alpha: float, memory: float) -> np.ndarray:
    if (found := _by_features(system, alpha, memory)) is not None:
        return found
    size, step = system.size, product_time(system, len(system.targets))
    saving = factor_time(size) - factor_time(size, np.float32)
    fits = 8 * size**2 <= memory
    if (REFINEMENTS * step < saving or not fits) and 4 * size**2 <= memory and system.gram.suits_float32:
        most_steps = int(2 * saving / step) if fits else _MOST_STEPS
        if (found := _by_refining(system, alpha, most_steps)) is not None:
            return found
    if not fits and alpha:
        found = conjugate_gradients(system.times, alpha, system.targets, _low_rank(system, alpha, memory), _MOST_STEPS)
        if found is None:
            raise ValueError(
                f"Kernel ridge on {size:,} rows did not reach a residual of {RESIDUAL:g} in {_MOST_STEPS:,} steps. "
                "Raise alpha or cache_size, or check that the kernel is positive semidefinite."
            )
        return found
    require_memory(8 * size**2, f"Kernel ridge on {size:,} rows with alpha={alpha:g}")
    if factor := Factor(system.matrix(), alpha):
        return factor.solve(system.targets)
    del factor
    return _by_spectrum(system, alpha)


def _by_features(system: System, alpha: float, memory: float) -> np.ndarray | None:
    """A linear kernel of few columns is its own low-rank form, so no matrix of pairs of rows is needed."""
    if (X := linear_features(system.gram)) is None or 24 * system.size * X.shape[1] > memory:
        return None
    if (system.size + X.shape[1] / 3) * X.shape[1] ** 2 * COSTS.product + KRYLOV_STEP > factor_time(system.size):
        return None
    B = dense(X[system.rows]).T.astype(np.float64, copy=False)
    with np.errstate(over="ignore"):
        if not alpha > GRAM_RESOLUTION**2 * np.vecdot(B.T, B.T) @ system.root**2:  # it may be as good as singular
            return None
    return conjugate_gradients(system.times, alpha, system.targets, _woodbury(system, B, alpha, 0), 2 * REFINEMENTS)


def _by_refining(system: System, alpha: float, most_steps: int) -> np.ndarray | None:
    """A float32 factor takes half the time and memory. It only steers: the residuals are those of float64 values."""
    with np.errstate(over="ignore", invalid="ignore"):
        factor = Factor(system.matrix(np.float32), alpha)
    if not factor:
        return None
    return conjugate_gradients(
        system.times, alpha, system.targets, lambda vectors: system.projected(factor.solve(vectors)), most_steps
    )


def _by_spectrum(system: System, alpha: float) -> np.ndarray:
    """For a singular or indefinite matrix: the least-squares solution of least length."""
    require_memory(40 * system.size**2, f"Kernel ridge with a singular matrix of {system.size:,} rows")
    values, vectors = leading_eigenpairs(finite(system.matrix()[: system.size]), system.size)
    values = values + alpha
    kept = np.abs(values) > system.size * EPSILON * np.abs(values).max()
    if not kept.all():
        message = "The kernel matrix plus alpha is singular, so this is the least-squares solution. Raise alpha."
        warnings.warn(message, stacklevel=2)
    return matmul(matmul(system.targets, vectors) / np.where(kept, values, np.inf), vectors.T)


def _low_rank(system: System, alpha: float, memory: float) -> Operator:
    """Roughly the inverse of M + αI, by Nyström's approximation from random rows."""
    gram, size = system.gram, system.size
    rank = min(max(int(memory / (24 * size)), _LEAST_RANK), _MOST_RANK, -(-size // 4))
    some = np.random.default_rng(0).choice(size, rank, replace=False)
    B = finite(gram.values(system.rows[some], system.rows))
    values, vectors = leading_eigenpairs(B[:, some], rank)
    kept = values > rank * EPSILON * values[0]
    if not kept.any():
        return system.projected
    B = matmul((vectors[:, kept] / np.sqrt(values[kept])).T, B)
    return _woodbury(system, B, alpha, values[kept][-1] * np.mean(system.root**2))


def _woodbury(system: System, B: np.ndarray, alpha: float, left_out: float) -> Operator:
    """The inverse of M + αI, times a constant, if the kernel's matrix is BᵀB. B is overwritten."""
    B *= system.root
    B -= np.outer(B @ system.unit, system.unit)
    inner = np.asfortranarray(matmul(B, B.T))
    # What an approximation leaves out acts as a further penalty.
    factor = Factor(inner, alpha + max(left_out, len(B) * EPSILON * inner.trace()))
    return lambda residuals: system.projected(residuals - matmul(factor.solve(matmul(residuals, B.T)), B))
