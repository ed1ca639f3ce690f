"""A weighted, centred data matrix that is never stored: diag(√w)·(X − 1μᵀ), in float64."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from mercer.linalg import dense
from mercer.linalg.lapack import THREADED_FROM, add_cross, add_gram, blas_threads_for
from mercer.memory import require_memory
from mercer.threads import check_cancelled, lazy, parallel_map, single_threaded_blas

_BLOCK_ENTRIES = 1 << 16  # a block of this size stays in a core's own cache
_LEAST_BLOCK_LENGTH = 384  # below this, products fall short of their peak
_PIECE_ENTRIES = 1 << 21  # for data that compiled code reads in place
TINY_ENTRIES = 1 << 12  # so few are not worth loading compiled code for
_WIDEST_SWEPT = 1024  # for a larger Gram matrix BLAS is the faster
_TASK_NANOSECONDS = 1.5e5  # less would not repay a thread
_MOST_TASKS = 32


class Centred:
    """The matrix diag(√w)·(X − 1μᵀ) for a dense X of any real type, made a block at a time.

    Subtracting before multiplying keeps every digit, however large the offset. Products are written for the
    *upright* matrix A, which is this matrix if it is tall and its transpose if it is wide. Build one with
    :func:`centred`.

    Attributes
    ----------
    shape : tuple of int
        The rows that count and the features.
    mean : ndarray of shape (n_features,)
    weights : ndarray of shape (n_rows,) or None
    weight : float
        The sum of the weights.
    precision : float
        The relative rounding of the data as they were stored.
    """

    def __init__(self, X: Any, weights: Any, rows: Any, mean: Any, tall: bool | None) -> None:
        self.X, self.weights, self.rows = X, weights, rows
        self.shape = (X.shape[0] if rows is None else len(rows), X.shape[1])
        self.tall = self.shape[0] >= self.shape[1] if tall is None else tall
        self.long: int = self.shape[not self.tall]
        self.short: int = self.shape[self.tall]
        self.weight = float(self.shape[0] if weights is None else weights.sum())
        self.precision = 2.0**-52 if X.dtype.kind != "f" or X.dtype.itemsize > 8 else float(np.finfo(X.dtype).eps)
        self.mean = self._find_mean() if mean is None else mean

    @lazy
    def root(self) -> np.ndarray:
        """√w."""
        return np.ones(self.shape[0]) if self.weights is None else np.sqrt(self.weights)

    def _find_mean(self) -> np.ndarray:
        # Averaging the differences from one row leaves a constant column exactly constant.
        heaviest = 0 if self.weights is None else int(self.weights.argmax())
        self.mean = self.X[heaviest if self.rows is None else self.rows[heaviest]].astype(np.float64)
        with np.errstate(invalid="ignore"):
            return self.mean + self.transposed_dot(self.root[:, None])[:, 0] / self.weight

    def _part(self, span: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The X, μ and √w that make some rows of the upright matrix."""
        rows, columns = (span, slice(None)) if self.tall else (slice(None), span)
        values = select_rows(self.X[:, columns], rows if self.rows is None else self.rows[rows])
        return values, self.mean[columns], None if self.weights is None else self.root[rows]

    def block(self, span: slice) -> np.ndarray:
        """Some rows of the upright matrix."""
        block, mean, root = self._part(span)
        if len(mean) < 32 and block.flags.c_contiguous and not len(block) % 64:
            # NumPy is slow along short rows, so join them.
            block = np.subtract(block.reshape(-1, 64 * len(mean)), np.tile(mean, 64), dtype=float).reshape(block.shape)
        else:
            block = np.subtract(block, mean, dtype=float)
        if root is not None:
            block *= root[:, None]
        return block if self.tall else block.T

    def share_out(self, task: Callable[[list[slice]], Any], result_width: int = 0) -> list[Any]:
        """Run ``task``, which calls BLAS, on fixed groups of blocks, few enough that their results are small."""
        length = max(_LEAST_BLOCK_LENGTH, _BLOCK_ENTRIES // self.short // 64 * 64)
        n_blocks = -(-self.long // length)
        n_tasks = min(n_blocks, self.long // max(1, 6 * result_width))
        if n_tasks < 4 and (self.short >= THREADED_FROM or n_blocks < 4):
            with blas_threads_for(self.short):
                return self._map(task, 1, length)
        with single_threaded_blas():
            return self._map(task, max(2, n_tasks), length)

    def _sweep(self, task: Callable[[list[slice]], Any], row_nanoseconds: float, result_width: int = 0) -> list[Any]:
        """Likewise for a task that calls compiled code."""
        n_tasks = min(int(self.long * row_nanoseconds / _TASK_NANOSECONDS), self.long // max(1, 6 * result_width) + 2)
        return self._map(task, n_tasks, max(_LEAST_BLOCK_LENGTH, self._piece_entries() // self.short))

    def _piece_entries(self) -> int:
        return _PIECE_ENTRIES if self.rows is None and dense.is_read_in_place(self.X) else _BLOCK_ENTRIES

    def _map(self, task: Callable[[list[slice]], Any], n_tasks: int, length: int) -> list[Any]:
        """Give each task equally many spans, all of about one length, which is at most ``length``."""
        n_tasks = min(_MOST_TASKS, n_tasks - n_tasks % 4) or (2 if n_tasks > 1 else 1)  # even shares for the threads
        each = -(-self.long // (n_tasks * length))
        length = -(-self.long // (n_tasks * each))
        length += -length % 64 * (length > 1024)  # as `block` likes short rows
        spans = [slice(first, first + length) for first in range(0, self.long, length)]
        groups = [spans[first : first + each] for first in range(0, len(spans), each)]
        return parallel_map(task, groups) if len(groups) > 1 else [task(spans)]

    def _sweeps(self, width: int) -> bool:
        """Whether compiled code is the quicker way to a product with so many columns."""
        return 0 < width <= min(10 + self.short // 20, 24) and self.long * self.short > TINY_ENTRIES

    def _thin_product(self, span: slice, V: np.ndarray, transposed: bool, out: np.ndarray) -> np.ndarray:
        """Some rows of A, or their transpose, times V."""
        values, mean, root = self._part(span)
        over_samples = transposed == self.tall
        if root is not None and over_samples:
            V = V * root[:, None]
        dense.thin_product(dense.as_piece(values, mean), V, over_samples, out)
        if root is not None and not over_samples:
            out *= root[:, None]
        return out

    def times(self, V: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """A @ V."""
        width = V.shape[1]
        if self.rows is not None and not self.tall:  # weighing the other rows by zero is quicker than gathering these
            spread = np.zeros((len(self.X), width))
            np.add.at(spread, self.rows, V * self.root[:, None])
            return Centred(self.X, None, None, self.mean, False).times(spread, out)
        product = np.empty((self.long, width)) if out is None else out
        if self._sweeps(width):
            cost = _thin_cost(self.short, width)
            self._sweep(lambda spans: [self._thin_product(s, V, False, product[s]) for s in spans], cost)
        else:
            self.share_out(lambda spans: [np.matmul(self.block(s), V, out=product[s]) for s in spans])
        return product

    def transposed_times(self, Y: np.ndarray) -> np.ndarray:
        """Aᵀ @ Y."""
        width = Y.shape[1]
        if self._sweeps(width):
            sums = self._sweep(
                lambda spans: sum(self._thin_product(s, Y[s], True, np.empty((self.short, width))) for s in spans),
                _thin_cost(self.short, width),
                width,
            )
        else:
            sums = self.share_out(lambda spans: sum(self.block(s).T @ Y[s] for s in spans), width)
        return sum(sums[1:], sums[0])

    def gram(self, Y: np.ndarray | None = None) -> tuple[np.ndarray, Any]:
        """AᵀA, column-major and right in its lower triangle, and from the same pass AᵀY if ``Y`` is given."""
        require_memory(24 * self.short**2, f"Factorising {self.shape[0]:,} x {self.shape[1]:,} data")
        gram, cross = self._gram(np.empty((self.long, 0)) if Y is None else Y)
        total = gram.trace()
        # Where the squares vanish, one product tells tiny data from constant data.
        if not np.isfinite(total) or (total < 1e-290 and self.times(np.sin(np.c_[1 : self.short + 1])).any()):
            raise ValueError("The squares of the data overflow or underflow double precision. Rescale the data.")
        return gram, None if Y is None else cross

    def _gram(self, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        size, width = self.short, Y.shape[1]
        # BLAS can share one large matrix among its threads, where each of our tasks needs its own.
        by_blas = size > _WIDEST_SWEPT or (size >= THREADED_FROM and self.long < 12 * size)
        if by_blas or self.long * size <= TINY_ENTRIES:
            grams, crosses = zip(*self.share_out(functools.partial(self._blas_gram, Y), size), strict=True)
            return functools.reduce(np.ndarray.__iadd__, grams), sum(crosses[1:], crosses[0])

        def task(spans: list[slice]) -> np.ndarray:
            sums = dense.empty_sums(size, width)
            for span in spans:
                check_cancelled()
                values, mean, root = self._part(span)
                dense.add_products(sums, dense.as_piece(values, mean), root, self.tall, Y[span])
            return sums

        sums = functools.reduce(np.ndarray.__iadd__, self._sweep(task, size * (size + 2 * width + 80) / 100, size))
        return sums[:size, :size].copy().T, sums[:size, size : size + width].copy()

    def _blas_gram(self, Y: np.ndarray, spans: list[slice]) -> tuple[np.ndarray, np.ndarray]:
        gram, cross = np.zeros((self.short, self.short), order="F"), np.zeros((self.short, Y.shape[1]), order="F")
        for span in spans:
            check_cancelled()
            block = self.block(span)
            add_gram(gram, block)
            if cross.size:
                add_cross(cross, block, Y[span])
        return gram, cross

    def dot(self, V: np.ndarray) -> np.ndarray:
        """This matrix times ``V``, of shape (n_features, m)."""
        return self.times(V) if self.tall else self.transposed_times(V)

    def transposed_dot(self, Y: np.ndarray) -> np.ndarray:
        """This matrix's transpose times ``Y``, of shape (n_rows, m)."""
        return self.transposed_times(Y) if self.tall else self.times(Y)

    def toarray(self) -> np.ndarray:
        """This matrix, stored."""
        upright = self.block(slice(None))
        return upright if self.tall else upright.T

    def operator(self) -> LinearOperator:
        """This matrix as a SciPy operator."""
        return LinearOperator(
            self.shape,
            matvec=lambda v: self.dot(v.reshape(-1, 1)),
            rmatvec=lambda y: self.transposed_dot(y.reshape(-1, 1)),
            matmat=self.dot,
            rmatmat=self.transposed_dot,
            dtype=np.float64,
        )


def _thin_cost(length: int, width: int) -> float:
    """Roughly the nanoseconds that a row takes."""
    return length / 6 + width * (2 + length / 16)


def select_rows(X: Any, rows: slice | np.ndarray) -> Any:
    """``X[rows]``, by the quicker call where the layout allows."""
    quick = isinstance(rows, np.ndarray) and isinstance(X, np.ndarray) and X.flags.c_contiguous
    return X.take(rows, axis=0) if quick else X[rows]
