"""The Gram matrices of several kernels on the same rows, for any model that is fitted there many times."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from mercer._machine.costs import COSTS
from mercer.kernels.base import Kernel
from mercer.kernels.catalogue import FormulaKernel
from mercer.kernels.definite import check_sample
from mercer.kernels.formula import FormulaGram, formula_gram
from mercer.kernels.gram import Gram
from mercer.kernels.matrix import user_gram
from mercer.kernels.points import Points
from mercer.kernels.stored import MatrixCache, StoredGram, StoredValues

_USUAL_PARTNERS = 2500  # the values that one fit wants for each row, as far as can be told beforehand
_COMPUTED = 0.6  # the share of the wanted values that is computed; the rest are mirrored


def what_to_store(gram: Gram, n_uses: float, n_sharers: int) -> tuple[bool, bool]:
    """Whether to keep the measures, which serve ``n_sharers`` kernels, and whether to keep this kernel's values.

    Each route's time is modelled for one entry of a matrix that will be gone through about ``n_uses`` times.
    """
    wanted = n_uses * min(_USUAL_PARTNERS / gram.n_rows, 1)
    filling, reading, mapping = gram.cost / 2 + COSTS.write, wanted * COSTS.pick, COSTS.map / 2
    times = {(False, False): wanted * _COMPUTED * gram.cost, (False, True): filling + reading}
    if n_sharers > 1:
        times[True, False] = filling / n_sharers + reading + wanted * mapping
        times[True, True] = filling / n_sharers + reading + COSTS.read + mapping + COSTS.write
    return min(times, key=times.__getitem__)


class SharedGrams:
    """Built-in kernels share their copy of ``X`` and their stored measures, as far as the measures' keys allow.

    A stored matrix keeps the rows of each of the ``groups`` together, since they are read together.
    """

    def __init__(self, X: Any, groups: np.ndarray, n_kernels: int = 1) -> None:
        self.X, self.groups, self._n_kernels = X, groups, n_kernels
        self._points: dict[Hashable, Points] = {}
        self._measures = MatrixCache()

    def gram(self, kernel: Kernel | None, n_uses: float, memory: int) -> tuple[Gram, int]:
        """The Gram matrix of a kernel (None: ``X`` is that matrix) for so many uses, and the bytes of memory left."""
        gram: Gram
        if isinstance(kernel, FormulaKernel):
            if (key := kernel.measure.points_key) not in self._points:
                self._points[key] = kernel.measure.points(self.X)
            gram = formula_gram(kernel.measure, kernel.formula(), self._points[key])
        else:
            gram, memory = user_gram(self.X, memory) if kernel is None else (kernel.gram(self.X), memory)
        if kernel is None or not kernel.is_mercer:
            gram.seems_definite = check_sample(gram)
        # The keys tell apart only measures of ``X`` itself. A feature map has other rows, and shares nothing.
        keeps_measures, keeps_values = what_to_store(gram, n_uses, self._n_kernels * isinstance(kernel, FormulaKernel))
        if not (keeps_measures or keeps_values):
            return gram, memory
        kind, order = (
            StoredGram if isinstance(gram, FormulaGram) else StoredValues,
            np.argsort(self.groups, kind="stable"),
        )
        stored = kind(gram, order, self._measures if keeps_measures else None, keeps_values)
        if stored.n_bytes >= memory / 2 and keeps_measures:
            stored = kind(gram, order, self._measures, False)
        return (stored, memory - stored.n_bytes) if stored.n_bytes < memory / 2 else (gram, memory)
