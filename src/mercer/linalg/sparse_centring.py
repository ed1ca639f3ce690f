"""A weighted, centred sparse matrix that stays sparse."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from mercer._machine.threads import lazy, single_threaded_blas
from mercer.linalg import sparse
from mercer.linalg.centring import Centred, exact_sum
from mercer.linalg.lapack import blas


class SparseCentred(Centred):
    """A ``Centred`` sparse X, held as A = S − abᵀ with S sparse.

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
            self.mean, self.is_centred = shares @ S, True
            if len(filled):
                columns = Centred(S[:, filled].toarray(), weights, None, None, None)
                self.mean[filled], self.remainder[filled] = columns.mean, columns.remainder
                self.needs_remainder = columns.needs_remainder
        offset = self.mean.copy()
        if offset[filled].any():
            row = sp.csr_array((offset[filled], filled, [0, len(filled)]), shape=(1, X.shape[1]))
            S = S - sp.csr_array(np.ones((X.shape[0], 1))) @ row
        offset[filled] = self.remainder[filled]
        if weights is not None:
            S = sp.diags_array(self.root) @ S
        self.S, self.a, self.b = (S, self.root, offset) if self.tall else (S.T.tocsr(), offset, self.root)
        self.S.sort_indices()

    def _shift(self, step: np.ndarray) -> None:
        self.mean, self.remainder = exact_sum(self.mean, self.remainder + step)
        self.a, self.b = (self.a, self.b + step) if self.tall else (self.a + step, self.b)

    def move_to_mean(self, step: np.ndarray) -> None:
        self._shift(step)
        self.is_centred = True

    def subset(self, rows: np.ndarray, tall: bool | None = None) -> Centred:
        part = SparseCentred(self.X, None if self.weights is None else self.weights[rows], rows, self.mean, tall)
        part._shift(self.remainder)
        return part

    def block(self, span: slice) -> np.ndarray:
        return self.S[span].toarray() - np.outer(self.a[span], self.b)

    def times(self, V: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        return np.subtract(sparse.product(self.S, V), np.outer(self.a, np.einsum("i,ij->j", self.b, V)), out=out)

    def transposed_times(self, Y: np.ndarray) -> np.ndarray:
        return self.S.T @ Y - np.outer(self.b, np.einsum("i,ij->j", self.a, Y))

    def _gram(self, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gram = sparse.lower_gram(self.S)
        with single_threaded_blas():
            half = self.a @ self.S - (self.a @ self.a / 2) * self.b
            blas("dsyr2", "L", self.short, -1.0, half, 1, np.ascontiguousarray(self.b, float), 1, gram, self.short)
        return gram, self.transposed_times(Y) if Y.size else np.empty((self.short, 0))

    @lazy
    def normal_times(self) -> Callable[[np.ndarray], np.ndarray]:
        """The function from one vector v to AᵀAv."""
        return sparse.NormalProduct(self.S, self.a, self.b)

    def gram_pays(self, n_products: int) -> bool:
        """Whether forming and reducing the Gram matrix is quicker than so many calls of `normal_times`."""
        pairs = np.square(np.diff(self.S.indptr), dtype=np.float64).sum() / 2
        return self.short <= 2000 and pairs + self.short**3 / 12 < n_products * (self.S.nnz + 4 * self.long)

    def column_squares(self) -> np.ndarray:
        """Those of S, which are at most twice as great."""
        return np.asarray(self.S.power(2).sum(axis=int(not self.tall))).ravel()

    def squared_norm(self) -> float:
        a, b = self.a, self.b
        dot = functools.partial(np.einsum, "i,i")  # BLAS would wake its threads
        return float(dot(self.S.data, self.S.data) - 2 * dot(a, self.S @ b) + dot(a, a) * dot(b, b))
