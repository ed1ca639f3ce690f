"""A weighted, centred data matrix that is never stored: diag(√w)·(X − 1μᵀ), in float64."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator
from sklearn.utils import assert_all_finite

from mercer.linalg.lapack import THREADED_FROM, add_cross, add_gram, blas, blas_threads_for
from mercer.memory import memory_budget, require_memory
from mercer.threads import check_cancelled, lazy, parallel_map, single_threaded_blas

_BLOCK_ENTRIES = 1 << 16  # a block of this size stays in a core's own cache
_LEAST_BLOCK_LENGTH = 384  # below this BLAS falls short of its peak
_KEPT_ENTRIES = 1 << 18
_MOST_TASKS = 32
_DENSE_FROM = 0.03  # the share of non-zeros above which dense products are the faster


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

    kept_blocks: dict[int, np.ndarray] | None = None  # by first row; for small data that do not change

    def __init__(self, X: Any, weights: Any, rows: Any, mean: Any, tall: bool | None) -> None:
        self.X, self.weights, self.rows = X, weights, rows
        self.shape = (X.shape[0] if rows is None else len(rows), X.shape[1])
        self.tall = self.shape[0] >= self.shape[1] if tall is None else tall
        self.long: int = self.shape[not self.tall]
        self.short: int = self.shape[self.tall]
        self.weight = float(self.shape[0] if weights is None else weights.sum())
        self.root = np.ones(self.shape[0]) if weights is None else np.sqrt(weights)
        self.precision = 2.0**-52 if X.dtype.kind != "f" or X.dtype.itemsize > 8 else float(np.finfo(X.dtype).eps)
        self.mean = self._find_mean() if mean is None else mean

    def _find_mean(self) -> np.ndarray:
        # Averaging the differences from one row leaves a constant column exactly constant.
        heaviest = int(self.root.argmax())
        self.mean = self.X[heaviest if self.rows is None else self.rows[heaviest]].astype(np.float64)
        with np.errstate(invalid="ignore"):
            return self.mean + self.transposed_dot(self.root[:, None])[:, 0] / self.weight

    def block(self, span: slice) -> np.ndarray:
        """Some rows of the upright matrix."""
        rows, columns = (span, slice(None)) if self.tall else (slice(None), span)
        block, mean = (
            select_rows(self.X[:, columns], rows if self.rows is None else self.rows[rows]),
            self.mean[columns],
        )
        if block.itemsize > 8:  # extended precision, which BLAS cannot read
            block = block.astype(np.float64)
        if len(mean) < 32 and block.flags.c_contiguous and not len(block) % 64:
            # NumPy is slow along short rows, so join them.
            block = (block.reshape(-1, 64 * len(mean)) - np.tile(mean, 64)).reshape(block.shape)
        else:
            block = block - mean
        if self.weights is not None:
            block *= self.root[rows, None]
        return block if self.tall else block.T

    def read_block(self, span: slice) -> np.ndarray:
        """A block that `share_out` named, not to be written to, since it may be kept for the next pass."""
        if self.kept_blocks is None:
            return self.block(span)
        if span.start not in self.kept_blocks:
            self.kept_blocks[span.start] = self.block(span)
        return self.kept_blocks[span.start]

    def share_out(self, task: Callable[[list[slice]], Any], result_width: int = 0) -> list[Any]:
        """Run ``task`` on fixed groups of blocks, few enough that their results are small beside the data."""
        length = max(_LEAST_BLOCK_LENGTH, _BLOCK_ENTRIES // self.short // 64 * 64)
        spans = [slice(start, start + length) for start in range(0, self.long, length)]
        n_tasks = min(_MOST_TASKS, len(spans), self.long // max(1, 6 * result_width))
        if n_tasks < 4 and (self.short >= THREADED_FROM or len(spans) < 4):
            with blas_threads_for(self.short):
                return [task(spans)]
        n_tasks = max(2, n_tasks - n_tasks % 4)
        edges = np.linspace(0, len(spans), n_tasks + 1).astype(int)
        with single_threaded_blas():
            return parallel_map(task, [spans[edges[i] : edges[i + 1]] for i in range(n_tasks)])

    def times(self, V: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """A @ V."""
        product = np.empty((self.long, V.shape[1])) if out is None else out

        def task(spans: list[slice]) -> None:
            for span in spans:
                np.matmul(self.read_block(span), V, out=product[span])

        self.share_out(task)
        return product

    def transposed_times(self, Y: np.ndarray) -> np.ndarray:
        """Aᵀ @ Y."""
        sums = self.share_out(lambda spans: sum(self.read_block(s).T @ Y[s] for s in spans), Y.shape[1])
        return sum(sums[1:], sums[0])

    def gram(self, Y: np.ndarray | None = None) -> tuple[np.ndarray, Any]:
        """The lower triangle of AᵀA, column-major, and from the same pass AᵀY if ``Y`` is given."""
        require_memory(24 * self.short**2, f"Factorising {self.shape[0]:,} x {self.shape[1]:,} data")
        gram, cross = self._gram(Y)
        total = gram.trace()
        # Where the squares vanish, one product tells tiny data from constant data.
        if not np.isfinite(total) or (total < 1e-290 and self.times(np.sin(np.c_[1 : self.short + 1])).any()):
            raise ValueError("The squares of the data overflow or underflow double precision. Rescale the data.")
        return gram, cross

    def _gram(self, Y: np.ndarray | None) -> tuple[np.ndarray, Any]:
        def task(spans: list[slice]) -> tuple[np.ndarray, Any]:
            gram = np.zeros((self.short, self.short), order="F")
            cross = np.zeros((self.short, 0 if Y is None else Y.shape[1]), order="F")
            for span in spans:
                check_cancelled()
                block = self.read_block(span)
                add_gram(gram, block)
                if Y is not None:
                    add_cross(cross, block, Y[span])
            return gram, cross

        grams, crosses = zip(*self.share_out(task, self.short), strict=True)
        return functools.reduce(np.ndarray.__iadd__, grams), None if Y is None else sum(crosses)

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


class SparseCentred(Centred):
    """The same for a sparse X, held as A = S − abᵀ with S sparse.

    Only a column that is mostly filled can have a mean beyond its spread, so those are centred within S.
    """

    a: np.ndarray
    b: np.ndarray

    def __init__(self, X: Any, weights: Any, rows: Any, mean: Any, tall: bool | None) -> None:
        X = X if rows is None else X[rows]
        super().__init__(X, weights, None, np.zeros(X.shape[1]) if mean is None else mean, tall)
        S, shares = X.astype(np.float64), self.root**2 / self.weight
        S.sum_duplicates()
        filled = np.flatnonzero(shares @ sp.csr_array((np.ones(S.nnz), S.indices, S.indptr), S.shape) > 0.5)
        if mean is None:
            self.mean = shares @ S
            if len(filled):
                self.mean[filled] = Centred(S[:, filled].toarray(), weights, None, None, None).mean
        offset = self.mean.copy()
        if offset[filled].any():
            row = sp.csr_array((offset[filled], filled, [0, len(filled)]), shape=(1, X.shape[1]))
            S = S - sp.csr_array(np.ones((X.shape[0], 1))) @ row
            offset[filled] = 0
        if weights is not None:
            S = sp.diags_array(self.root) @ S
        self.S, self.a, self.b = (S, self.root, offset) if self.tall else (S.T.tocsr(), offset, self.root)
        self.S.sort_indices()

    def block(self, span: slice) -> np.ndarray:
        return self.S[span].toarray() - np.outer(self.a[span], self.b)

    def times(self, V: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        return np.subtract(self.S @ V, np.outer(self.a, np.einsum("i,ij->j", self.b, V)), out=out)

    def transposed_times(self, Y: np.ndarray) -> np.ndarray:
        return self.S.T @ Y - np.outer(self.b, np.einsum("i,ij->j", self.a, Y))

    def _gram(self, Y: np.ndarray | None) -> tuple[np.ndarray, Any]:
        from mercer.linalg.sparse import lower_gram  # dense data need not wait for Numba

        gram = lower_gram(self.S)
        half = self.a @ self.S - (self.a @ self.a / 2) * self.b
        blas("dsyr2", "L", self.short, -1.0, half, 1, np.ascontiguousarray(self.b, float), 1, gram, self.short)
        return gram, None if Y is None else self.transposed_times(Y)

    @lazy
    def normal_times(self) -> Callable[[np.ndarray], np.ndarray]:
        """The function from one vector v to AᵀAv."""
        from mercer.linalg.sparse import NormalProduct

        return NormalProduct(self.S, self.a, self.b)

    def gram_pays(self, n_products: int) -> bool:
        """Whether forming and reducing the Gram matrix is quicker than so many calls of `normal_times`."""
        pairs = np.square(np.diff(self.S.indptr), dtype=np.float64).sum() / 2
        return self.short <= 2000 and pairs + self.short**3 / 12 < n_products * (self.S.nnz + 4 * self.long)

    def squared_norm(self) -> float:
        """The sum of the squares of the entries."""
        a, b = self.a, self.b
        dot = functools.partial(np.einsum, "i,i")  # BLAS would wake its threads
        return float(dot(self.S.data, self.S.data) - 2 * dot(a, self.S @ b) + dot(a, a) * dot(b, b))


def select_rows(X: Any, rows: slice | np.ndarray) -> Any:
    """``X[rows]``, by the quicker call where the layout allows."""
    quick = isinstance(rows, np.ndarray) and isinstance(X, np.ndarray) and X.flags.c_contiguous
    return X.take(rows, axis=0) if quick else X[rows]


def in_fastest_form(X: Any) -> Any:
    """A sparse matrix as a CSR array, or as a dense one if that is faster and fits; an array as it is."""
    if not sp.issparse(X):
        return X
    entries = X.shape[0] * X.shape[1]
    if X.nnz > _DENSE_FROM * entries and entries * X.dtype.itemsize < memory_budget():
        return X.toarray()
    return sp.csr_array(X)


def centred(
    X: Any,
    sample_weight: np.ndarray | None = None,
    *,
    centre: bool | np.ndarray = True,
    rows: np.ndarray | None = None,
    tall: bool | None = None,
) -> Centred:
    """View a data matrix as diag(√w)·(X − 1μᵀ), without copying it.

    Parameters
    ----------
    X : ndarray or sparse matrix of shape (n_samples, n_features)
    sample_weight : ndarray of shape (n_samples,), optional
        The weights w of all the rows of ``X``.
    centre : bool or ndarray of shape (n_features,)
        μ is the weighted mean of the rows, or zero, or the vector given.
    rows : ndarray of int, optional
        The rows to use; all by default.
    tall : bool, optional
        Whether the Gram matrix is that of the features. By default it is the smaller one.
    """
    if sample_weight is not None and rows is not None:
        sample_weight = sample_weight[rows]
    mean = centre if isinstance(centre, np.ndarray) else None if centre else np.zeros(X.shape[1])
    X = in_fastest_form(X)
    data = (SparseCentred if sp.issparse(X) else Centred)(X, sample_weight, rows, mean, tall)
    if data.long * data.short <= _KEPT_ENTRIES:
        data.kept_blocks = {}
    # A finite mean vouches for the data, which saves a pass.
    if rows is None and (mean is not None or not np.isfinite(data.mean).all()):
        assert_all_finite(X, input_name="X")
    return data
