"""Convex QPs: an interior-point method finds the active constraints, a linear solve the exact point."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import clarabel
import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.sparse.linalg import splu

from mercer.qp.program import Program, largest_entries, standard_form

EXACT = 1e-10  # a KKT residual that rounding explains
ACCEPTABLE = 1e-6


class InfeasibleError(ValueError):
    """No point meets all the constraints."""


class UnboundedError(ValueError):
    """The objective falls without limit inside the constraints."""


class QPSolution(NamedTuple):
    """A minimiser, with multipliers such that Hx + f + Aᵀλ + A_eqᵀμ − λ_lower + λ_upper = 0.

    Attributes
    ----------
    x : ndarray of shape (n,)
    value : float
        ½xᵀHx + fᵀx.
    multipliers, eq_multipliers, lower_multipliers, upper_multipliers : ndarray
        λ ≥ 0 for the rows of ``A``, μ for the rows of ``A_eq``, and λ ≥ 0 for each variable's bounds.
    residual : float
        The worst relative breach of the optimality conditions.
    """

    x: np.ndarray
    value: float
    multipliers: np.ndarray
    eq_multipliers: np.ndarray
    lower_multipliers: np.ndarray
    upper_multipliers: np.ndarray
    residual: float


class _Point(NamedTuple):
    residual: float
    x: np.ndarray
    z: np.ndarray
    is_interior: bool = False

    def rank(self) -> tuple[bool, bool, float]:
        """Among acceptable points, one that lies exactly on its active constraints is better."""
        return self.residual > ACCEPTABLE, self.is_interior, self.residual


def solve_qp(
    H: Any,
    f: ArrayLike,
    A: Any = None,
    b: ArrayLike | None = None,
    A_eq: Any = None,
    b_eq: ArrayLike | None = None,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
) -> QPSolution:
    """Minimise ½xᵀHx + fᵀx subject to Ax ≤ b, A_eq·x = b_eq and lower ≤ x ≤ upper.

    Parameters
    ----------
    H : array or sparse matrix of shape (n, n), or None
        Positive semidefinite, possibly singular. Only its symmetric part counts. None gives a linear program.
    f : array of shape (n,)
    A, A_eq : array or sparse matrix with n columns, optional
    b, b_eq : array with an entry for each row, optional
    lower, upper : float or array of shape (n,), optional
        Infinite entries mean no bound.

    Returns
    -------
    QPSolution

    Raises
    ------
    InfeasibleError, UnboundedError
        If there is no minimum. Both are kinds of ``ValueError``.
    ArithmeticError
        If double precision does not suffice to meet the optimality conditions to 1e-6.
    """
    program, counts = standard_form(H, f, A, b, A_eq, b_eq, lower, upper)
    if np.isneginf(program.h).any():
        raise InfeasibleError("The problem is infeasible: a constraint has an infinite limit on the wrong side.")
    finite = np.isfinite(program.h)
    best = _minimise(program._replace(G=program.G[finite], h=program.h[finite]))
    z = np.zeros(len(finite))
    z[finite] = best.z
    for_equalities, for_rows, for_lower, for_upper = np.split(z, np.cumsum(counts[:-1]))
    low, high = np.split(program.h[-2 * len(best.x) :], 2)
    x = np.clip(best.x, -low, high) + 0.0
    value = float(x @ (program.H @ x / 2 + program.f))
    return QPSolution(x, value, for_rows, for_equalities, for_lower, for_upper, best.residual)


def _minimise(program: Program) -> _Point:
    """Try the plausible scales of the solution until one gives a point that checks out."""
    best = _Point(np.inf, program.f, program.h)
    infeasible = falling = False
    for variables, rows, cost in _scalings(program):
        scaled = program.scaled(variables, rows, cost)
        verdict, x, z = _interior_point(scaled)
        if "Infeasible" in verdict:
            infeasible |= "Primal" in verdict and scaled.is_contradicted_by(z)
            falling |= "Dual" in verdict and scaled.is_open_towards(x)
            continue
        point = min(_polished(scaled, x, z), key=_Point.rank)
        best = min(best, point._replace(x=point.x * variables, z=point.z * rows / cost), key=_Point.rank)
        if best.residual <= EXACT and not best.is_interior:
            break
    if best.residual <= ACCEPTABLE:
        return best
    if falling:
        # A falling direction proves nothing if there is no point to start from. This raises if so.
        _minimise(program._replace(H=sp.eye_array(len(program.f), format="csr"), f=0 * program.f))
        raise UnboundedError("The problem is unbounded: the objective falls without limit.")
    if infeasible:
        raise InfeasibleError("The problem is infeasible: no point meets all the constraints.")
    raise ArithmeticError(
        f"The problem is too ill-conditioned to solve (optimality residual {best.residual:.1e}). "
        "Bring its variables and constraints to similar scales."
    )


def _scalings(program: Program) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """Factors for the variables, the rows and the objective, one set for each guess at the size of x."""
    H, f, G, h, _ = program
    curvature = np.sqrt(H.diagonal().clip(0))
    couples = np.diff(G.indptr) > 1  # the rows that are not mere bounds
    column_sizes = largest_entries(G[couples].T) if couples.any() else 0 * f
    for weights in (np.ones(len(f)), column_sizes, curvature):
        if not weights.any():
            continue
        units = 1 / _or_one(weights)
        rows = 1 / _or_one(largest_entries(G @ sp.diags_array(units)))
        slope, bend = np.abs(f * units).max(), (curvature * units).max() ** 2
        # x is about as far out as the free minimum, or as a constraint.
        sizes = np.abs(h * rows)[h != 0]
        guesses = [slope / bend] if slope and bend else []
        guesses += [sizes.min(), sizes.max()] if len(sizes) else []
        for size in dict.fromkeys(_power_of_two(np.array(guesses or [1.0]))):
            for cost in dict.fromkeys(_power_of_two(_or_one(np.array([slope * size, bend * size**2])))):
                yield _power_of_two(units) * size, _power_of_two(rows) / size, 1 / cost


def _or_one(values: np.ndarray) -> np.ndarray:
    return np.where(values > 0, values, 1.0)


def _power_of_two(values: np.ndarray) -> np.ndarray:
    """Scaling by these rounds nothing."""
    return np.exp2(np.round(np.log2(values)))


def _interior_point(program: Program) -> tuple[str, np.ndarray, np.ndarray]:
    H, f, G, h, n_equalities = program
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.max_threads = 1
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-12
    cones = [clarabel.ZeroConeT(n_equalities), clarabel.NonnegativeConeT(len(h) - n_equalities)]
    found = clarabel.DefaultSolver(sp.triu(H, format="csc"), f, G.tocsc(), h, cones, settings).solve()
    return str(found.status), np.array(found.x), np.array(found.z)


def _polished(program: Program, x: np.ndarray, z: np.ndarray) -> Iterator[_Point]:
    """The interior point, then the exact solutions on its active set and on corrections of that set."""
    _, _, G, h, n_equalities = program
    yield _Point(program.residual(x, z), x, z, is_interior=True)
    is_equality = np.arange(len(h)) < n_equalities
    active = is_equality | (z > h - G @ x)
    for _ in range(8):
        exact_x, exact_z = _solve_on_active_set(program, active, x, z)
        allowed_z = np.where(is_equality, exact_z, exact_z.clip(0))
        residual = program.residual(exact_x, allowed_z)
        yield _Point(residual, exact_x, allowed_z)
        corrected = is_equality | np.where(active, exact_z >= 0, G @ exact_x > h)
        if residual <= EXACT or (corrected == active).all():
            return
        active = corrected


def _solve_on_active_set(
    program: Program, active: np.ndarray, x: np.ndarray, z: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Solve Hx + Gᵀz = −f and Gx = h over the active rows.

    These may be singular, so it goes by damped refinement, which ends near where it starts.
    """
    n = len(x)
    rows, limits = program.G[active], program.h[active]
    system = sp.block_array([[program.H, rows.T], [rows, None]], format="csc")
    damping = sp.diags_array(1e-11 * np.r_[np.ones(n), -np.ones(len(limits))])
    solution, target = np.r_[x, z[active]], np.r_[-program.f, limits]
    factors = splu((system + damping).tocsc())
    for _ in range(20):
        solution += factors.solve(target - system @ solution)
    solution[np.abs(solution) < 1e-40] = 0  # refinement nears a zero without reaching it
    x, z = solution[:n], np.zeros(len(z))
    z[active] = solution[n:]
    # A variable on its bound takes the bound's very value.
    is_bound = np.diff(rows.indptr) == 1
    x[rows[is_bound].indices] = limits[is_bound] / rows[is_bound].data
    return x, z
