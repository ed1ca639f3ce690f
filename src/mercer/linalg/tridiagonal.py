"""A symmetric matrix in tridiagonal form, of which only the lower triangle is read.

SciPy's routines for part of a spectrum hold the GIL, which would stop Ctrl-C and other threads. So their steps are
called one by one.
"""

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal

from mercer._machine.jit import jit
from mercer._machine.threads import check_cancelled, lazy
from mercer.linalg.dense import require_rows
from mercer.linalg.interruption import interruptibly
from mercer.linalg.lapack import GREATEST_INTEGER, blas_threads_for, check_finished, lapack

Eigenpairs = tuple[np.ndarray, np.ndarray]  # decreasing values, and the vectors as columns
_PANEL = 64  # LAPACK's blocked routines want this much workspace for each column


class Tridiagonal:
    """A symmetric matrix reduced once to Q·T·Qᵀ, after which each eigenpair or shifted solve is cheap.

    T is held as its ``diagonal`` and the entries ``beside`` that, and the orthogonal Q as LAPACK's ``reflectors``.
    """

    def __init__(self, matrix: np.ndarray) -> None:
        size = self.size = order_of(matrix)
        self.reflectors, self.scales = np.array(matrix, np.float64, order="F"), np.empty(size)
        self.diagonal, self.beside, work = np.empty(size), np.empty(size - 1), np.empty(_PANEL * size)
        outputs = self.diagonal, self.beside, self.scales
        with blas_threads_for(size):
            lapack("dsytrd", "L", size, self.reflectors, size, *outputs, work, len(work))

    def _rotated(self, columns: np.ndarray, transpose: str = "N") -> np.ndarray:
        """Q or Qᵀ times the columns, which are overwritten if they are column-major."""
        columns, size = np.asfortranarray(columns), self.size
        require_rows(columns, size)
        if not columns.size:
            return columns
        work = np.empty(_PANEL * (columns.shape[1] + _PANEL + 1))
        Q = (self.reflectors, size, self.scales)
        with blas_threads_for(size):
            lapack("dormtr", "L", "L", transpose, *columns.shape, *Q, columns, size, work, len(work))
        return columns

    @lazy
    def values(self) -> np.ndarray:
        """All the eigenvalues, decreasing."""
        values = self.diagonal.copy()
        check_finished(interruptibly(200 * self.size**2, lapack, "dsterf", self.size, values, self.beside.copy()))
        return values[::-1]

    @lazy
    def extremes(self) -> tuple[float, float]:
        """The least and the greatest eigenvalue."""
        if self.size < 300:
            return self.values[-1], self.values[0]
        unit = np.abs(self.diagonal).max() or 1.0  # bisection squares the entries
        least, greatest = (
            eigvalsh_tridiagonal(self.diagonal / unit, self.beside / unit, "i", (i, i))[0] * unit
            for i in (0, self.size - 1)
        )
        return least, greatest

    def leading(self, count: int) -> Eigenpairs:
        """The ``count`` greatest eigenvalues and their vectors."""
        with blas_threads_for(self.size):
            few = self._by_inverse_iteration(count) if 8 * count < self.size else None
            fits = _divide_and_conquer_space(self.size) <= GREATEST_INTEGER
            values, vectors = few or (self._by_divide_and_conquer() if fits else self._by_representations(count))
            return values[::-1][:count], self._rotated(vectors[:, ::-1][:, :count])

    def _by_inverse_iteration(self, count: int) -> Eigenpairs | None:
        size, values = self.size, self.values[:count][::-1].copy()
        unit = np.abs(self.diagonal).max()
        if not unit:
            return None
        T, vectors = (self.diagonal / unit, self.beside / unit), np.empty((size, count), order="F")
        one_block = np.ones(size, np.intc), np.full(size, size, np.intc)
        space = np.empty(5 * size), np.empty(size, np.intc), np.empty(count, np.intc)
        failed = lapack("dstein", size, *T, count, values / unit, *one_block, vectors, size, *space)
        return None if failed else (values, vectors)

    def _by_divide_and_conquer(self) -> Eigenpairs:
        size, values = self.size, self.diagonal.copy()
        vectors = np.empty((size, size), order="F")
        work, integers = np.empty(_divide_and_conquer_space(size)), np.empty(3 + 5 * size, np.intc)
        space = (work, len(work), integers, len(integers))
        check_finished(lapack("dstedc", "I", size, values, self.beside.copy(), vectors, size, *space))
        return values, vectors

    def _by_representations(self, count: int) -> Eigenpairs:
        """Slower, but its workspace grows only as the order, and so can be counted in 32 bits."""
        size = self.size
        values, vectors = np.empty(size), np.empty((size, count), order="F")
        T, wanted = (self.diagonal.copy(), np.append(self.beside, 0)), (0.0, 0.0, size - count + 1, size)
        found, supports, relatively = np.zeros(1, np.intc), np.empty(2 * size, np.intc), np.zeros(1, np.intc)
        space = np.empty(18 * size), 18 * size, np.empty(10 * size, np.intc), 10 * size
        outputs = found, values, vectors, size, count, supports, relatively
        check_finished(lapack("dstemr", "V", "I", size, *T, *wanted, *outputs, *space))
        return values[:count], vectors

    def solve_shifted(self, right_side: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """Solve (matrix + shift·I)·x = right_side, positive definite, giving (size, n_shifts, n_columns)."""
        size, width = right_side.shape
        solutions = np.empty((len(shifts), width, size))
        solutions[:] = self._rotated(right_side.copy("F"), "T").T
        for shift, solution in zip(shifts, solutions, strict=True):
            check_finished(lapack("dptsv", size, width, self.diagonal + shift, self.beside.copy(), solution.T, size))
        return self._rotated(solutions.reshape(-1, size).T).reshape(size, len(shifts), width)

    def inverse_diagonals(self, shifts: np.ndarray) -> np.ndarray:
        """The diagonal of (matrix + shift·I)⁻¹, positive definite, in a row for each shift."""
        size, Q, work = self.size, self.reflectors.copy("F"), np.empty(_PANEL * self.size)
        with blas_threads_for(size):
            check_finished(lapack("dorgtr", "L", size, Q, size, self.scales, work, len(work)))
        diagonals = np.zeros((len(shifts), size))
        for shift, sums in zip(shifts, diagonals, strict=True):
            check_cancelled()
            _add_inverse_diagonal(Q.T, self.diagonal + shift, self.beside, sums)
        return diagonals


@jit
def _add_inverse_diagonal(columns: np.ndarray, diagonal: np.ndarray, beside: np.ndarray, sums: np.ndarray) -> None:
    """With T = L·D·Lᵀ, the inverse of Q·T·Qᵀ is Σzⱼzⱼᵀ/dⱼ over the columns of Q·L⁻ᵀ, each made from the last."""
    z, pivot = np.zeros(len(sums)), 1.0
    for j in range(len(columns)):
        coupling = beside[j - 1] if j else 0.0
        multiplier = coupling / pivot
        pivot = diagonal[j] - multiplier * coupling
        weight = 1 / pivot
        for i in range(len(z)):
            z[i] = columns[j, i] - multiplier * z[i]
            sums[i] += z[i] * z[i] * weight


def _divide_and_conquer_space(size: int) -> int:
    return 1 + 4 * size + size**2


def order_of(matrix: np.ndarray) -> int:
    if np.ndim(matrix) != 2 or not 0 < len(matrix) == np.shape(matrix)[1]:
        raise ValueError(f"A symmetric matrix must be square and not empty, but this has shape {np.shape(matrix)}.")
    return len(matrix)
