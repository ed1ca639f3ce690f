"""The SVD of a matrix whose rows or columns differ hugely in size, with each value accurate relative to itself.

An ordinary SVD errs by ε times the greatest singular value, which swamps what small rows and columns say. Gaussian
elimination with complete pivoting does not mind their scales. It gives L·D·Rᵀ with L and R well conditioned, and such
a product fixes every singular value to high relative accuracy (Demmel and others, 1999). Each entry carries a bound on
its own rounding, and a row or column that falls wholly within its bounds depends on the pivots, and is dropped.
Once what is left is even, an ordinary SVD takes it in one step, so a few wild rows or columns cost a few passes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mercer._machine.jit import jit
from mercer._machine.threads import check_cancelled
from mercer.linalg.interruption import factored, interruptibly, matmul
from mercer.linalg.lapack import check_finished, lapack
from mercer.linalg.rounding import CANCELLED, EPSILON, a_few, is_blur, squared_blur, typical_sizes

EVEN = 1e3  # rows or columns that differ in size by no more than this lose three digits to an ordinary SVD
_LEEWAY = 8  # sizes within this factor of each other are alike, in choosing a pivot
_GAP, _MOST_SWEEPS = 3, 40  # across such a gap, so many sweeps reach ε²

Triplets = tuple[np.ndarray, np.ndarray, np.ndarray]  # left vectors, values and right vectors


class Factor(NamedTuple):
    """The fewest rows that have a matrix's Gram matrix: rotation·diag(s)·Vᵀ.

    Those from elimination keep a small column's digits even where a singular vector mixes it with a large one.
    """

    rows: np.ndarray
    rotation: np.ndarray


def arithmetic_noise(shape: tuple[int, ...]) -> float:
    """The share of the greatest singular value that the rounding of centring, products and an SVD can reach."""
    return EPSILON * (2 * min(shape) + 8 * max(shape) ** 0.5)


def graded_svd(
    B: np.ndarray, errors: np.ndarray, root: np.ndarray, mix: Callable[[np.ndarray], np.ndarray]
) -> tuple[Triplets, Factor]:
    """The non-zero singular triplets of mix(diag(root)·B), for a well-conditioned linear map ``mix`` of the rows.

    ``errors`` bounds the rounding in each entry of B. Both are overwritten.
    """
    B, errors = (np.require(array, np.float64, ["C", "A", "W"]) for array in (B, errors))
    if errors.shape != B.shape or root.shape != B.shape[:1]:
        raise ValueError(f"Errors {errors.shape} and weights {root.shape} do not fit a matrix of shape {B.shape}.")
    (L, D, R), n_pivots, row_order, column_order = _revealed(B, errors, np.array(root, np.float64))
    if not len(D):
        return (L, D, R), Factor(R.T, np.empty((0, 0)))
    # Householder's QR keeps the digits of small rows if the large ones come first.
    left, triangle = _ordered_qr(mix(L), row_order)
    rows = matmul(triangle * D, R.T)
    right, triangle = _ordered_qr(rows.T, column_order)
    inner_right, values, inner_left = _triangular_svd(triangle, n_pivots)
    V, pivots = matmul(right, inner_right), column_order[:n_pivots]
    # V is right to ε, but a large column needs its tiny part in a weak vector right to its own digits. The pivots'
    # rows fix those parts, since rows·V = inner_left·diag(values).
    diagonal = rows[np.arange(n_pivots), pivots][:, None]
    misfit = (matmul(rows[:n_pivots], V) - inner_left[:n_pivots] * values) / diagonal * (values < np.abs(diagonal))
    V[pivots] -= interruptibly(n_pivots * misfit.size, np.linalg.solve, rows[:n_pivots, pivots] / diagonal, misfit)
    return (matmul(left, inner_left), values, V), Factor(rows, inner_left)


def _revealed(B: np.ndarray, errors: np.ndarray, root: np.ndarray) -> tuple[Triplets, int, np.ndarray, np.ndarray]:
    """L, D and R for diag(root)·B, the number of pivots, and the rows and the columns in the order of their turns."""
    (n, d), lefts, rights = B.shape, [], []
    pivots: list[float] = []
    row_sizes, column_sizes, row_turns, column_turns = np.empty(n), np.empty(d), np.zeros(n), np.zeros(d)
    multipliers, row, row_errors, column_errors = np.zeros(n), np.zeros(d), np.zeros(d), np.zeros(n)
    rows, columns, pivot = np.arange(n), np.arange(d), 1.0
    while True:
        check_cancelled()
        margin = 4 * np.sqrt(len(pivots) + 1)  # the errors of the steps so far add like random ones
        step = multipliers, row, row_errors, column_errors, np.abs(row / pivot)
        _eliminate(B, errors, root, *step, margin, row_sizes, column_sizes)
        for array in (B, errors):
            array[rows[row_sizes[rows] == 0]], array[:, columns[column_sizes[columns] == 0]] = 0, 0
        rows, columns, largest = np.flatnonzero(row_sizes), np.flatnonzero(column_sizes), row_sizes.max()
        row_turns[rows], column_turns[columns] = len(pivots) + 1, len(pivots) + 1
        if not largest:
            break
        few = a_few(rows)
        sizes = _real_sizes(B[few], errors[few], margin)
        all_sizes = np.r_[row_sizes, column_sizes, typical_sizes(sizes * root[few, None])]
        if largest <= EVEN * all_sizes[all_sizes > 0].min():
            break
        large = a_few(np.flatnonzero(row_sizes >= largest / _LEEWAY))
        at, j = _pivot(_real_sizes(B[large], errors[large], margin), typical_sizes(sizes))
        i = large[at]
        # Whatever exceeds the greatest real entry is rounding.
        pivot, row = B[i, j], np.where(root[i] * np.abs(B[i]) > largest, 0, B[i])
        multipliers = np.where(root * np.abs(B[:, j]) > largest, 0, B[:, j]) / pivot
        row_errors, column_errors = _passed_on(B[i], errors[i], margin), _passed_on(B[:, j], errors[:, j], margin)
        row_errors = np.maximum(row_errors, row_errors[j] * np.abs(row / pivot))
        lefts.append(root * multipliers / root[i])
        pivots.append(root[i] * pivot)
        rights.append(row / pivot)
        row_turns[i] = column_turns[j] = len(pivots) - n - d
        multipliers[i] = row[j] = row_errors[j] = column_errors[i] = 0
        for array in (B, errors):
            array[i], array[:, j] = 0, 0
    block = np.ix_(rows, columns)
    U, values, V = _even_svd(B[block] * root[rows, None], errors[block] * root[rows, None], largest)
    L, R = np.zeros((n, len(pivots) + len(values))), np.zeros((d, len(pivots) + len(values)))
    L[:, : len(pivots)], R[:, : len(pivots)] = np.reshape(lefts, (-1, n)).T, np.reshape(rights, (-1, d)).T
    L[rows, len(pivots) :], R[columns, len(pivots) :] = U, V
    orders = _in_turn(row_turns, row_sizes), _in_turn(column_turns, column_sizes)
    return (L, np.r_[pivots, values], R), len(pivots), *orders


def _real_sizes(values: np.ndarray, errors: np.ndarray, margin: float) -> np.ndarray:
    return np.where(np.abs(values) > margin * errors, np.abs(values), 0)


def _pivot(sizes: np.ndarray, typical: np.ndarray) -> tuple[int, int]:
    """Of the greatest entries of some rows, one whose step adds least to any column, beside its ``typical`` size."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        excess = np.where(typical > 0, sizes / typical, 0).max(axis=1, keepdims=True)
        shortfall = sizes.max(axis=1, keepdims=True) / sizes  # a lesser pivot costs R as many digits
        harm = np.maximum(np.nan_to_num(excess * typical / sizes, nan=0), _LEEWAY) * shortfall
    harm[shortfall > EVEN] = np.inf
    return divmod(int(np.lexsort((-sizes.ravel(), harm.ravel()))[0]), sizes.shape[1])


def _passed_on(entries: np.ndarray, errors: np.ndarray, margin: float) -> np.ndarray:
    """An entry that is real, if barely, is taken at its word. Its error would otherwise cast doubt on every other."""
    return np.where(_real_sizes(entries, errors, margin), np.minimum(errors, CANCELLED * np.abs(entries)), errors)


def _in_turn(turns: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The pivots, whose turns are negative, in order; then the others that lasted longest, the larger first."""
    return np.lexsort((-sizes, np.where(turns < 0, turns, turns.max() + 1 - turns)))


@jit(_nrt=False)
def _eliminate(
    B: np.ndarray,
    errors: np.ndarray,
    root: np.ndarray,
    multipliers: np.ndarray,
    row: np.ndarray,
    row_errors: np.ndarray,
    column_errors: np.ndarray,
    ratios: np.ndarray,
    margin: float,
    row_sizes: np.ndarray,
    column_sizes: np.ndarray,
) -> None:
    """Subtract multiples of the pivot's row, and find each row's and column's greatest entry above its error."""
    for j in range(len(row)):
        column_sizes[j] = 0
    for i in range(len(B)):
        multiplier, largest = multipliers[i], 0.0
        for j in range(len(row)):
            value = B[i, j] - multiplier * row[j]
            error = max(errors[i, j], abs(multiplier) * row_errors[j], column_errors[i] * ratios[j])
            # Copies of one huge value cancel exactly, and leave no doubt behind.
            B[i, j], errors[i, j] = value, error if value else 0.0
            size = root[i] * abs(value) if abs(value) > margin * error else 0.0
            largest, column_sizes[j] = max(largest, size), max(column_sizes[j], size)
        row_sizes[i] = largest


def _even_svd(A: np.ndarray, errors: np.ndarray, largest: float) -> Triplets:
    """The triplets that rounding could not have made, of a matrix whose real entries are at most ``largest``."""
    if not A.size:
        return np.empty((len(A), 0)), np.empty(0), np.empty((A.shape[1], 0))
    A[np.abs(A) > largest] = 0
    U, values, V = _by_divide_and_conquer(A)
    real, weak = values > arithmetic_noise(A.shape) * values[0], np.flatnonzero(values < CANCELLED * values[0])
    errors = np.minimum(errors, CANCELLED * np.abs(A)) / values[0]
    variances = interruptibly(A.size * len(weak), squared_blur, errors, U[:, weak], V[:, weak])
    real[weak] &= ~is_blur(values[weak] / values[0], variances, A.shape)
    return U[:, real], values[real], V[:, real]


def _ordered_qr(A: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    Q = np.empty(A.shape)
    Q[order], triangle = factored(np.linalg.qr, A[order])
    return Q, triangle


def _triangular_svd(triangle: np.ndarray, n_pivots: int) -> Triplets:
    """Only the pivots' corner needs the slow SVD, if a gap in the diagonal lets it be parted from the even rest."""
    size, sizes = len(triangle), np.abs(triangle.diagonal())
    onwards = np.maximum.accumulate(sizes[::-1])[::-1]
    # A pivot that is like the rest, or near the least of them, costs an ordinary SVD nothing more.
    n_large = np.count_nonzero(onwards > max(_LEEWAY * sizes[n_pivots:].max(initial=0), EVEN * sizes.min()))
    if not n_large:
        return _by_divide_and_conquer(triangle)
    gaps = 1 + np.flatnonzero(sizes[:-1] > _GAP * onwards[1:])
    if not len(gaps := gaps[(n_large <= gaps) & (gaps <= size // 4)]):
        return _by_qr_iteration(triangle)
    split, A, sides = gaps[0], np.array(triangle), [np.eye(size, order="F"), np.eye(size, order="F")]
    work = np.empty(64 * (size + 65))
    for _ in range(_MOST_SWEEPS):  # each shrinks the block that joins the two by the square of the gap
        for side in sides:
            A = A.T.copy("F")
            panel, scales = A[:, :split].copy("F"), np.empty(split)
            lapack("dgeqrf", size, split, panel, size, scales, work, len(work))
            lapack("dormqr", "L", "T", size, size, split, panel, size, scales, A, size, work, len(work))
            lapack("dormqr", "R", "N", size, size, split, panel, size, scales, side, size, work, len(work))
            A[:, :split] = np.triu(panel)
        # Far below ε, since a weak vector needs its tiny part along a large row or column.
        if (np.abs(A[:split, split:]).max(axis=1) <= EPSILON**2 * np.abs(A.diagonal()[:split])).all():
            corner, rest = _by_qr_iteration(A[:split, :split]), _by_divide_and_conquer(A[split:, split:])
            U, V = (
                np.c_[matmul(side[:, :split], corner[at]), matmul(side[:, split:], rest[at])]
                for side, at in ((sides[1], 0), (sides[0], 2))
            )
            if corner[1][-1] >= rest[1][0]:
                return U, np.r_[corner[1], rest[1]], V
            break
    return _by_qr_iteration(triangle)


def _by_divide_and_conquer(A: np.ndarray) -> Triplets:
    U, values, Vt = factored(np.linalg.svd, A, False)
    return U, values, Vt.T


def _by_qr_iteration(triangle: np.ndarray) -> Triplets:
    """Several times slower, but it keeps the small values of a graded matrix."""
    size = len(triangle)
    A, U, Vt = np.array(triangle, order="F"), np.empty((size, size), order="F"), np.empty((size, size), order="F")
    values, work = np.empty(size), np.empty(140 * size)
    check_finished(lapack("dgesvd", "S", "S", size, size, A, size, values, U, size, Vt, size, work, len(work)))
    return U, values, Vt.T
