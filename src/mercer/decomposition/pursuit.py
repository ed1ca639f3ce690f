"""Splitting a matrix into a part of low rank and a sparse part."""

from typing import NamedTuple

import numpy as np

from mercer._machine.jit import array_jit, jit
from mercer._machine.threads import check_cancelled, map_row_chunks, single_threaded_blas
from mercer.linalg import Centred, centred, factorise
from mercer.linalg.interruption import factored, matmul
from mercer.linalg.rounding import EPSILON, row_chunks
from mercer.linalg.tridiagonal import Tridiagonal

_RELAXATION = 1.5
# The penalty doubles only once a step gains less than this share of the objective. Raising it at every step,
# as is usual, reaches L + S = M but freezes short of the optimum.
_SETTLED = 1e-5
_CHEAP_STEP = 5e7  # multiplications; a problem this small is worth a hundred times the patience


class Split(NamedTuple):
    """M ≈ low_rank + sparse, with the first's non-zero singular values and right vectors (rows)."""

    low_rank: np.ndarray
    sparse: np.ndarray
    singular_values: np.ndarray
    components: np.ndarray
    objectives: np.ndarray  # after each iteration
    converged: bool


# The iteration's whole state is T = S + Y/μ, with Y the multiplier and μ the penalty. Clipping T to ±cap,
# where cap = λ/μ, gives Y/μ, and what is clipped off is S. ``carry`` is the old μ over the new.


@array_jit
def _next_targets(M: np.ndarray, T: np.ndarray, caps: np.ndarray, carries: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Some rows of M − S + Y/μ, whose singular values are lowered to give L. Each has its own cap and carry."""
    targets = np.empty((len(rows), M.shape[1]))
    for i, row in enumerate(rows):
        data, state, target, cap, carry = M[row], T[row], targets[i], caps[row], carries[row]
        for j in range(len(target)):
            clipped = min(max(state[j], -cap), cap)
            target[j] = data[j] - (state[j] - clipped) + carry * clipped
    return targets


@jit(fastmath={"reassoc", "nsz", "nnan"})
def _advance(M: np.ndarray, T: np.ndarray, L: np.ndarray, cap: float, carry: float) -> tuple[float, float, float]:
    """Update T for a new L. Return ‖M − L − S‖², the squared change in S, and Σ|M − L|."""
    new_cap, misfit, change, spent = cap * carry, 0.0, 0.0, 0.0
    for i in range(len(M)):
        clipped = min(max(T[i], -cap), cap)
        old, rest = T[i] - clipped, M[i] - L[i]
        state = old + _RELAXATION * (rest - old) + carry * clipped
        new = state - min(max(state, -new_cap), new_cap)
        T[i] = state
        misfit += (rest - new) ** 2
        change += (new - old) ** 2
        spent += abs(rest)
    return misfit, change, spent


class _Target(Centred):
    """M − S + Y/μ for a tall M, made a block at a time."""

    def __init__(self, M: np.ndarray) -> None:
        super().__init__(M, None, None, np.zeros(M.shape[1]), True)
        self.state, self.cap, self.carry = np.zeros_like(M), 0.0, 1.0

    def _part(self, span: slice) -> tuple[np.ndarray, np.ndarray, None]:
        return self.block(span), self.mean, None

    def _piece_entries(self) -> int:
        return 1 << 16

    def block(self, span: slice) -> np.ndarray:
        M, T = self.X[span].reshape(1, -1), self.state[span].reshape(1, -1)  # one row, since they share a penalty
        return _next_targets(M, T, np.array([self.cap]), np.array([self.carry]), np.arange(1)).reshape(-1, self.short)

    def above(self, threshold: float, tol: float) -> tuple[np.ndarray, np.ndarray]:
        """The singular values that exceed ``threshold``, and their right vectors."""
        gram = self.gram()[0]
        if threshold * tol < EPSILON * np.sqrt(gram.trace()):  # the Gram matrix's rounding would show in L
            spectrum = factorise(centred(self.block(slice(None)), centre=False), gram=gram)
            count = int(np.count_nonzero(spectrum.values > threshold))
            return spectrum.values[:count], spectrum.right_vectors(count)
        reduced = Tridiagonal(gram)
        count = int(np.count_nonzero(reduced.values > threshold**2))
        squares, vectors = reduced.leading(max(count, 1))
        return np.sqrt(np.maximum(squares[:count], threshold**2)), vectors[:, :count]

    def advance(self, vectors: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """Take L = target·V·diag(factors)·Vᵀ and update the state. Return the sums of ``_advance``."""
        right = (vectors * factors).T
        with single_threaded_blas():
            chain = [matmul(vectors, right)] if 2 * len(factors) > self.short else [vectors, right]

        def step(span: slice) -> np.ndarray:
            L = self.block(span)
            for matrix in chain:
                L = matmul(L, matrix)
            return np.array(_advance(self.X[span].ravel(), self.state[span].ravel(), L.ravel(), self.cap, self.carry))

        sums = np.sum(self.share_out(lambda spans: sum(map(step, spans))), axis=0)
        self.cap *= self.carry
        return sums


def principal_component_pursuit(M: np.ndarray, sparsity: float, tol: float, max_iter: int) -> Split:
    """Minimise ‖L‖_* + ``sparsity``·Σ|Sᵢⱼ| subject to L + S = M, by alternating directions.

    It stops when ‖M − L − S‖_F ≤ ``tol``·‖L‖_F.
    """
    tall = M.shape[0] >= M.shape[1]
    upright = np.ascontiguousarray(M if tall else M.T, np.float64)
    target, size = _Target(upright), np.sqrt(np.einsum("ij,ij->", upright, upright))
    threshold = 0.8 * size or 1.0  # 1/μ
    target.cap, converged = sparsity * threshold, False
    objectives: list[float] = []
    least_gain = _SETTLED / 100 if M.size * target.short < _CHEAP_STEP else _SETTLED
    while not converged and len(objectives) < max_iter:
        values, vectors = target.above(threshold, tol)
        lowered = values - threshold
        misfit, change, spent = target.advance(vectors, lowered / values)
        objectives.append(lowered.sum() + sparsity * spent)
        converged = bool(np.sqrt(misfit) <= tol * np.linalg.norm(lowered) + 16 * EPSILON * size)
        settled = misfit > change or not len(values) or change < least_gain * threshold * lowered.sum()
        target.carry = 0.5 if settled else 1.0
        threshold *= target.carry
    real = lowered > tol * lowered.max(initial=0)
    sparse, lowered, vectors = target.state, lowered[real], vectors[:, real]
    for rows in row_chunks(sparse.shape):
        sparse[rows] -= np.clip(sparse[rows], -target.cap, target.cap)
    low = upright - sparse
    scores = matmul(low, vectors)
    matmul(scores, vectors.T, low)
    if not tall:
        low, sparse, vectors = low.T, sparse.T, _orthonormal(scores)
    return Split(low, sparse, lowered, vectors.T, np.array(objectives), converged)


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    """Unit columns that span the same nested subspaces as these, which are nearly orthogonal."""
    try:
        triangle = factored(np.linalg.cholesky, matmul(columns.T, columns))
        return matmul(factored(np.linalg.inv, triangle), columns.T).T
    except np.linalg.LinAlgError:
        return factored(np.linalg.qr, columns)[0]


def within_nuclear_bound(values: np.ndarray, bound: float) -> np.ndarray:
    """Lower decreasing values, stopping at zero, by the least amount that brings their sum within bound."""
    return np.maximum(values - max(((np.cumsum(values) - bound) / np.arange(1, len(values) + 1)).max(), 0), 0)


def constrained_split(M: np.ndarray, nuclear_bound: float, n_outliers: int, tol: float, max_iter: int) -> Split:
    """Minimise ‖M − L − S‖_F² with ‖L‖_* ≤ ``nuclear_bound`` and ‖S‖₀ ≤ ``n_outliers``.

    The problem is not convex. Exact steps in S and L take turns, to a local minimum, until a round lowers the
    objective by less than ``tol`` of itself.
    """
    M = np.ascontiguousarray(M, np.float64)
    low, objectives, converged = np.zeros_like(M), [np.inf], False
    n_inliers, floor = max(M.size - n_outliers, 0), (tol * np.linalg.norm(M)) ** 2
    while not converged and len(objectives) <= max_iter:
        check_cancelled()
        sparse = M - low
        if n_inliers:
            sparse.ravel()[np.argpartition(np.abs(sparse), n_inliers - 1, axis=None)[:n_inliers]] = 0
        spectrum = factorise(centred(M - sparse, centre=False))
        lowered = within_nuclear_bound(spectrum.values, nuclear_bound)
        rank = int(np.count_nonzero(lowered))
        components = spectrum.right_vectors(rank).T
        low = matmul(spectrum.left_vectors(rank) * lowered[:rank], components)
        objectives.append(float(((spectrum.values - lowered) ** 2).sum()))
        converged = objectives[-1] <= floor or objectives[-1] >= (1 - tol) * objectives[-2]
    return Split(low, sparse, lowered[:rank], components, np.array(objectives[1:]), converged)


def robust_scores(X: np.ndarray, components: np.ndarray, singular_values: np.ndarray, sparsity: float) -> np.ndarray:
    """For each row x, the c that minimises ½Σcⱼ²/sⱼ + ``sparsity``·‖x − c·components‖₁.

    This is what principal component pursuit asks of one row when the others are held fixed.
    """

    def solve(rows: slice) -> np.ndarray:
        # As above, but each row has its own penalty and stops by itself, so that no row affects another.
        M = np.ascontiguousarray(X[rows], np.float64)
        scores, state = np.zeros((len(M), len(components))), np.zeros_like(M)
        sizes = np.linalg.norm(M, axis=1)
        caps, carries, active = np.abs(M).max(axis=1), np.ones(len(M)), np.flatnonzero(sizes)
        while len(active):
            check_cancelled()
            targets = _next_targets(M, state, caps, carries, active)
            thresholds = caps[active, None] * (carries[active, None] / sparsity)
            scores[active] = found = (targets @ components.T) / (1 + thresholds / singular_values)
            misfit, change, _ = _advance_rows(M, state, found @ components, caps, carries, active)
            caps[active] *= carries[active]
            gain = change * sparsity / caps[active]
            settled = (misfit > change) | (gain <= _SETTLED * (found**2 @ (1 / singular_values)))
            carries[active] = np.where(settled, 0.5, 0.99)  # never 1, so that every row ends
            enough = 1e-8 * np.linalg.norm(found, axis=1) + 16 * EPSILON * sizes[active]
            active = active[np.sqrt(misfit) > enough]
        return scores

    with single_threaded_blas():  # the cache must hold several arrays of a chunk's size, but products need some rows
        return np.concatenate(map_row_chunks(solve, (len(X), 8 * min(X.shape[1], 2048))))


@array_jit
def _advance_rows(
    M: np.ndarray, T: np.ndarray, L: np.ndarray, caps: np.ndarray, carries: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    sums = np.empty((3, len(rows)))
    for i, row in enumerate(rows):
        sums[0, i], sums[1, i], sums[2, i] = _advance(M[row], T[row], L[i], caps[row], carries[row])
    return sums
