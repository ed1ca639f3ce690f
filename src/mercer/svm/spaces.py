"""A feature space over fixed rows: it solves dual problems there, and evaluates what they give."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from mercer._contract.arrays import dense
from mercer.dual import Problem, Settings, Solution, solve_path
from mercer.dual.linear import solve_linear_path
from mercer.kernels import Kernel, Linear
from mercer.kernels.gram import Gram, padded
from mercer.kernels.points import Points
from mercer.kernels.sharing import SharedGrams
from mercer.svm.expansion import Expansion, KernelSums, linear_decisions

_BATCH_VALUES = 1 << 18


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
        full_range, sample = dense(part.max(axis=0) - part.min(axis=0)).ravel(), Points(part, centred=False).sample
        if sp.issparse(sample):
            return full_range
        usual = np.ptp(np.quantile(sample, [0.25, 0.75], axis=0), axis=0)
        return np.where(usual > 0, usual, full_range)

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


class Spaces(SharedGrams):
    """Makes the spaces of several kernels on the same data."""

    def of(self, kernel: Kernel | None, n_uses: float, memory: int) -> tuple[Space, int]:
        """The space of a kernel (None: the precomputed matrix) for that many uses, and the memory left."""
        if type(kernel) is Linear:
            return LinearSpace(self.X), memory
        gram, memory = self.gram(kernel, n_uses, memory)
        return KernelSpace(gram), memory
