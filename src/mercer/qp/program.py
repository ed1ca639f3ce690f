"""A quadratic program in one standard form: its checks, its scaling and its optimality conditions."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from mercer._contract.gate import plain


class Program(NamedTuple):
    """Minimise ½xᵀHx + fᵀx with Gx ≤ h, where the first ``n_equalities`` rows hold with equality."""

    H: sp.csr_array
    f: np.ndarray
    G: sp.csr_array
    h: np.ndarray
    n_equalities: int

    def scaled(self, variables: np.ndarray, rows: np.ndarray, cost: float) -> "Program":
        """The same program in x/variables, with its rows and its objective multiplied by the other two."""
        D = sp.diags_array(variables)
        H, G = D @ self.H @ D * cost, sp.diags_array(rows) @ self.G @ D
        return Program(H, self.f * variables * cost, G, self.h * rows, self.n_equalities)

    def residual(self, x: np.ndarray, z: np.ndarray) -> float:
        """The worst relative breach of the KKT conditions by x and the multipliers z."""
        H, f, G, h, n_equalities = self
        slack, pull = h - G @ x, H @ x
        # Where there is an f, cancellation inside Hx earns no allowance: a huge x would excuse any error.
        curve = np.abs(pull) if f.any() else abs(H) @ np.abs(x)
        relative_slack = slack / _with_floor(abs(G) @ np.abs(x))
        objective = (np.abs(f) + curve) @ np.abs(x) or np.abs(z) @ np.abs(h)
        imbalance = np.abs(pull + f + G.T @ z)
        duality_gap = np.abs(z) @ np.abs(slack) + np.abs(x) @ imbalance
        breaches = (
            imbalance / _with_floor(np.abs(f) + curve + abs(G).T @ np.abs(z)),
            np.abs(relative_slack[:n_equalities]),
            -relative_slack[n_equalities:],
            duality_gap / _with_floor(np.array([objective])),
        )
        return float(np.nan_to_num(np.concatenate(breaches), nan=np.inf).max())

    def is_open_towards(self, direction: np.ndarray) -> bool:
        """Whether no constraint stops a walk in this direction."""
        return bool((self.G @ direction <= 1e-6 * np.abs(direction).max()).all())

    def is_contradicted_by(self, z: np.ndarray) -> bool:
        """Whether the rows cancel under these weights, which turns Gx ≤ h into 0 ≤ hᵀz < 0."""
        return bool(np.abs(self.G.T @ z).max() <= 1e-6 * np.abs(z).max())


def _with_floor(sizes: np.ndarray) -> np.ndarray:
    """Terms that are all but zero are measured against the larger ones."""
    return sizes + 1e-6 * sizes.max(initial=0) + 1e-100


def largest_entries(matrix: sp.sparray) -> np.ndarray:
    """The largest magnitude in each row."""
    return abs(matrix).max(axis=1).toarray() if matrix.shape[0] else np.empty(0)


def standard_form(
    H: Any, f: Any, A: Any, b: Any, A_eq: Any, b_eq: Any, lower: Any, upper: Any
) -> tuple[Program, list[int]]:
    """Check the blocks, stack equalities, inequalities, lower and upper bounds, and count their rows."""
    f = _vector("f", f)
    n = len(f)
    if not n or not np.isfinite(f).all():
        raise ValueError("f must hold one finite number for each variable.")
    H = sp.csr_array((n, n)) if H is None else _matrix("H", H, n)
    if H.shape[0] != n:
        raise ValueError(f"H has shape {H.shape}, but f has {n} entries.")
    H = (H + H.T) / 2
    _require_semidefinite(H)
    identity = sp.eye_array(n, format="csr")
    blocks = [
        _constraints("_eq", A_eq, b_eq, n),
        _constraints("", A, b, n),
        (-identity, -_vector("lower", -np.inf if lower is None else lower, n)),
        (identity, _vector("upper", np.inf if upper is None else upper, n)),
    ]
    if not np.isfinite(blocks[0][1]).all():
        raise ValueError("b_eq must be finite.")
    counts = [len(side) for _, side in blocks]
    G, h = sp.vstack([rows for rows, _ in blocks], format="csr"), np.concatenate([s for _, s in blocks])
    return Program(H, f, G, h, counts[0]), counts


def _vector(name: str, values: Any, length: int | None = None) -> np.ndarray:
    vector = np.squeeze(np.asarray(values, dtype=float))
    if vector.ndim == 0:
        vector = np.full(length or 1, vector)
    if vector.ndim != 1 or length not in (None, len(vector)):
        wanted = "a vector" if length is None else f"a vector of length {length}"
        raise ValueError(f"{name} must be {wanted}, but has shape {np.shape(values)}.")
    if np.isnan(vector).any():
        raise ValueError(f"{name} contains NaN.")
    return vector


def _matrix(name: str, values: Any, n_columns: int) -> sp.csr_array:
    matrix = sp.csr_array(plain(values if sp.issparse(values) else np.atleast_2d(values), name), dtype=float)
    if matrix.shape[1:] != (n_columns,):
        raise ValueError(f"{name} has shape {matrix.shape}, but f has {n_columns} entries.")
    if not np.isfinite(matrix.data).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    return matrix


def _constraints(suffix: str, A: Any, b: Any, n: int) -> tuple[sp.csr_array, np.ndarray]:
    absent = [block is None or 0 in np.shape(block) for block in (A, b)]
    if all(absent):
        return sp.csr_array((0, n)), np.empty(0)
    if any(absent):
        raise ValueError(f"A{suffix} and b{suffix} must be given together.")
    rows = _matrix(f"A{suffix}", A, n)
    return rows, _vector(f"b{suffix}", b, rows.shape[0])


def _require_semidefinite(H: sp.csr_array) -> None:
    """Elimination without row swaps meets only positive pivots exactly when a matrix is positive definite."""
    if not H.count_nonzero():
        return
    # The shift forgives rounding, down to that of a matrix computed in float32.
    shift = 1e-6 * np.sqrt(len(H.indptr)) * np.abs(H.diagonal()) + 1e-14 * abs(H).max()
    factors = splu((H + sp.diags_array(shift)).tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0)
    if (factors.U.diagonal() <= 0).any() or (factors.perm_r != factors.perm_c).any():
        raise ValueError("H is not positive semidefinite, so the problem is not convex.")
