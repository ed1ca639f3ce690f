"""The Gram matrices of several kernels on the same rows, for any model that is fitted there many times."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from mercer.kernels.base import Kernel
from mercer.kernels.catalogue import FormulaKernel
from mercer.kernels.definite import check_sample
from mercer.kernels.formula import FormulaGram, formula_gram
from mercer.kernels.gram import Gram
from mercer.kernels.matrix import user_gram
from mercer.kernels.points import Points
from mercer.kernels.stored import MatrixCache, StoredMeasures, StoredValues, worth_storing

_STORED_ROWS = 3000  # for a single fit; the limit grows with the number that share the matrix


class SharedGrams:
    """Built-in kernels share their copy of ``X`` and their stored measures, as far as the measures' keys allow.

    A stored matrix keeps the rows of each of the ``groups`` together, since they are read together.
    """

    def __init__(self, X: Any, groups: np.ndarray) -> None:
        self.X, self._groups = X, groups
        self._points: dict[Hashable, Points] = {}
        self._measures = MatrixCache()

    def gram(self, kernel: Kernel | None, n_fits: int, memory: int) -> tuple[Gram, int]:
        """The Gram matrix of a kernel (None: ``X`` is that matrix) for so many fits, and the bytes of memory left."""
        gram: Gram
        if isinstance(kernel, FormulaKernel):
            if (key := kernel.measure.points_key) not in self._points:
                self._points[key] = kernel.measure.points(self.X)
            gram = formula_gram(kernel.measure, kernel.formula(), self._points[key])
        else:
            gram, memory = user_gram(self.X, memory) if kernel is None else (kernel.gram(self.X), memory)
        if kernel is None or not kernel.is_mercer:
            check_sample(gram)
        # Many columns mean many support vectors, and then most of the matrix is wanted anyway.
        most_rows = _STORED_ROWS * min(n_fits, 100) ** 0.3 * (2 if gram.cost > 1000 else 1)
        if not (worth_storing(gram) and gram.n_rows < most_rows):
            return gram, memory
        # The keys tell apart only measures of ``X`` itself. A feature map has other rows, and shares nothing.
        cache = self._measures if isinstance(kernel, FormulaKernel) else MatrixCache()
        order = np.argsort(self._groups, kind="stable")
        stored = (StoredMeasures if isinstance(gram, FormulaGram) else StoredValues)(gram, order, cache)
        return (stored, memory - stored.n_bytes) if stored.n_bytes < memory / 2 else (gram, memory)
