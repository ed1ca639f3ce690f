"""A feature space over fixed rows: it solves dual problems there, and evaluates what they give."""

import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from mercer._contract.arrays import dense
from mercer._contract.checking import count_rows
from mercer.dual import Problem, Settings, Solution, solve_path
from mercer.dual.linear import solve_linear_path
from mercer.kernels import Kernel, Linear
from mercer.kernels.catalogue import FormulaKernel
from mercer.kernels.definite import check_gram
from mercer.kernels.formula import FormulaGram
from mercer.kernels.gram import Gram, padded
from mercer.kernels.maps import DOT
from mercer.kernels.matrix import given_gram
from mercer.kernels.points import Points
from mercer.kernels.stored import Shelf, StoredGram, worth_storing
from mercer.svm.expansion import Expansion, KernelSums, linear_decisions

_BATCH_VALUES = 1 << 18
_CHECKED_ROWS = 96
_STORED_ROWS = 3000  # for a single problem; the limit grows with the number that share the matrix


class IndefiniteKernelWarning(UserWarning):
    """The kernel is not positive semidefinite on this data, so a fit is only a local optimum."""


class KernelSpace:
    def __init__(self, gram: Gram) -> None:
        self.gram, self.offset = gram, gram.offset

    def solve(self, problem: Problem, scales: Sequence[float], settings: Settings) -> list[Solution]:
        return solve_path(self.gram, problem, scales, settings)

    def magnitude(self, rows: np.ndarray) -> float:
        """The squared distance between typical points."""
        sample = rows[:: -(-len(rows) // 16)]
        typical = float(np.median(np.abs(self.gram.values(sample, sample).diagonal())))
        return min(self.gram.magnitude, typical or np.inf) or 1.0

    def decider(self, expansion: Expansion, tol: float, signs_only: bool) -> Callable[[np.ndarray], np.ndarray]:
        """A function that gives each decision value at some of the space's own rows."""
        sums = KernelSums(self.gram, expansion, tol)
        return functools.partial(sums.at, sums.gram, signs_only=signs_only)


class LinearSpace:
    offset = 0.0

    def __init__(self, X: Any) -> None:
        self.X = X

    def solve(self, problem: Problem, scales: Sequence[float], settings: Settings) -> list[Solution]:
        return solve_linear_path(self.X, problem, scales, settings)

    def magnitude(self, rows: np.ndarray) -> float:
        """The smallest squared range of a column, since a margin may lie along that one alone."""
        ranges = self._ranges(rows)
        return float(ranges[ranges > 0].min()) ** 2 if ranges.any() else 1.0

    def _ranges(self, rows: np.ndarray) -> np.ndarray:
        """Each column's usual range, which one wild value must not widen; its whole range if that is zero."""
        part = self.X[rows].astype(np.float64, copy=False)
        whole, sample = dense(part.max(axis=0) - part.min(axis=0)).ravel(), Points(part, centred=False).sample
        if sp.issparse(sample):
            return whole
        usual = np.ptp(np.quantile(sample, [0.25, 0.75], axis=0), axis=0)
        return np.where(usual > 0, usual, whole)

    def standardised(self, rows: np.ndarray) -> "LinearSpace":
        """The same points with columns of equal range, in which the same sets are separable."""
        ranges = self._ranges(rows)
        return LinearSpace(self.X @ sp.diags_array(1 / np.where(ranges > 0, ranges, np.inf), format="csr"))

    def decider(self, expansion: Expansion, tol: float, signs_only: bool) -> Callable[[np.ndarray], np.ndarray]:
        return lambda rows: linear_decisions(expansion, self.X[rows])


Space = KernelSpace | LinearSpace


def decision_batches(
    space: Space, expansion: Expansion, rows: np.ndarray, tol: float, signs_only: bool = False
) -> Iterator[np.ndarray]:
    """The decision values at ``rows``, a few at a time: with many classes, all of them would fill the memory."""
    decide, step = space.decider(expansion, tol, signs_only), padded(_BATCH_VALUES // len(expansion.intercepts) + 1)
    return (decide(rows[first : first + step]) for first in range(0, max(len(rows), 1), step))


class Spaces:
    """Makes the spaces of several kernels on the same data, which share their layout and distances.

    A stored matrix keeps the rows of each of the ``groups`` together, since they are read together.
    """

    def __init__(self, X: Any, groups: np.ndarray) -> None:
        self.X, self._groups = X, groups
        self._points: dict[bool, Points] = {}
        self._distances = Shelf()

    def of(self, kernel: Kernel | None, n_problems: int, memory: int) -> tuple[Space, int]:
        """The space of a kernel (None: the precomputed matrix) for that many problems, and the memory left."""
        if type(kernel) is Linear:
            return LinearSpace(self.X), memory
        n_rows = count_rows(self.X)
        gram: Gram
        if isinstance(kernel, FormulaKernel):
            formula = kernel.formula()
            centred = formula.measure != DOT
            if centred not in self._points:
                self._points[centred] = Points(self.X, centred)
            gram = FormulaGram(formula, self._points[centred])
        elif kernel is None:
            gram, memory = given_gram(self.X, memory)
        else:
            gram = kernel.gram(self.X)
        if kernel is None or not kernel.is_mercer:
            _check_definite(gram, n_rows)
        # Many columns mean many support vectors, and then most of the matrix is wanted anyway.
        most_rows = _STORED_ROWS * min(n_problems, 100) ** 0.3 * (2 if gram.cost > 1000 else 1)
        if worth_storing(gram) and n_rows < most_rows:
            stored = StoredGram(gram, np.argsort(self._groups, kind="stable"), self._distances)
            n_bytes = n_rows**2 * (4 if stored.suits_float32 else 8)
            if n_bytes < memory / 2:
                gram, memory = stored, memory - n_bytes
        return KernelSpace(gram), memory


def _check_definite(gram: Gram, n_rows: int) -> None:
    sample = np.unique(np.linspace(0, n_rows - 1, _CHECKED_ROWS).astype(np.int64))
    values = gram.values(sample, sample.copy())
    if not np.isfinite(values).all():
        return  # the solver names the cause
    check = check_gram(values)
    if check.asymmetry > 1e-4 * np.abs(values).max():
        raise ValueError(f"The kernel is not symmetric: k(x, z) and k(z, x) differ by up to {check.asymmetry:.3g}.")
    if not check.is_mercer:
        warnings.warn(
            "The kernel is not positive semidefinite on this data, so the fit is only a local optimum. "
            "A kernel measures similarity: turn a distance d into exp(-gamma * d**2).",
            IndefiniteKernelWarning,
            stacklevel=2,
        )
