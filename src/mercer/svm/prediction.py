"""Evaluating fitted machines on new rows, a batch at a time."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from mercer._contract.checking import count_rows
from mercer._contract.private import _safe_indexing
from mercer._machine.memory import memory_budget
from mercer._machine.threads import limit_threads, map_row_chunks, usable_cores
from mercer.kernels import Kernel
from mercer.kernels.gram import Gram, padded
from mercer.kernels.matrix import MatrixGram
from mercer.svm.expansion import Expansion, KernelSums, linear_decisions

_BATCH_BYTES = 1 << 22
_ANY_THREADS = contextlib.nullcontext()


class Evaluator:
    """Decision functions over support vectors."""

    def __init__(
        self, kernel: Kernel | None, vectors: Any, support: np.ndarray, expansion: Expansion, tol: float
    ) -> None:
        self.support, self.expansion = support, expansion
        self.gram: Gram | None = None
        self.row_length = 0  # the numbers that a new row takes up once it is laid out
        if expansion.normals is None and len(support):
            self.gram = None if kernel is None else kernel.gram(vectors)
            self.row_length = len(support) if self.gram is None else self.gram.row_length
            self.sums = KernelSums(self.gram or MatrixGram(np.empty((0, 0))), expansion, tol)

    def _decisions(self, X: Any, signs_only: bool) -> np.ndarray:
        if self.expansion.normals is not None:
            return linear_decisions(self.expansion, X)
        columns = np.arange(count_rows(X))
        if not len(self.support):
            return np.repeat(self.expansion.intercepts[:, None], len(columns), axis=1)
        gram = MatrixGram(X[:, self.support].T) if self.gram is None else self.sums.gram.against(X)
        values = self.sums.at(gram, columns, signs_only)
        if not np.isfinite(values).all():
            raise ValueError("The kernel's values overflow on these rows. Are they scaled as the training rows were?")
        return values

    def map(
        self, X: Any, finish: Callable[[np.ndarray], np.ndarray], signs_only: bool, n_jobs: int | None, cache_size: Any
    ) -> np.ndarray:
        """``finish(decisions)`` for each batch of rows, joined. ``decisions`` has a line for each machine."""
        n_samples, step = count_rows(X), padded(1)
        if n_samples > step:
            row_length = X.nnz / n_samples if sp.issparse(X) else math.prod(getattr(X, "shape", ())[1:])
            room = min(_BATCH_BYTES, memory_budget(cache_size) / (8 * usable_cores()))
            step = padded(int(room / (8 * (len(self.expansion.intercepts) + row_length + self.row_length))) + 1)
        with _ANY_THREADS if n_jobs is None and n_samples <= step else limit_threads(n_jobs):
            if n_samples <= step:
                return finish(self._decisions(X, signs_only))
            return np.concatenate(
                map_row_chunks(
                    lambda rows: finish(self._decisions(_safe_indexing(X, rows), signs_only)), (n_samples,), step
                )
            )
