"""A feature space over fixed rows: it solves dual problems there, and evaluates what they give."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from mercer._contract.arrays import dense
from mercer.dual import Problem, Settings, Solution, solve_path
from mercer.dual.linear import solve_linear_path, solve_many_linear
from mercer.dual.solver import Paths, solve_many
from mercer.kernels import Kernel, Linear
from mercer.kernels.gram import Gram, padded
from mercer.kernels.points import Points
from mercer.kernels.sharing import SharedGrams
from mercer.svm.expansion import Expansion, KernelSums, linear_decisions

_BATCH_VALUES = 1 << 18
Decider = Callable[[int, np.ndarray], np.ndarray]  # gives one fit's decision values at some of the space's own rows


class KernelSpace:
    def __init__(self, gram: Gram) -> None:
        self.gram, self.offset = gram, gram.offset

    def solve(self, problem: Problem, scales: Sequence[float], settings: Settings) -> list[Solution]:
        return solve_path(self.gram, problem, scales, settings)

    def solve_many(
        self, problem: Problem, edges: np.ndarray, blocks: list[int], scales: Sequence[float], settings: Settings
    ) -> Paths | None:
        return solve_many(self.gram, problem, edges, blocks, scales, settings)

    def magnitude(self, rows: np.ndarray) -> float:
        """The squared distance between typical points."""
        sample = rows[:: -(-len(rows) // 16)]
        typical = float(np.median(np.abs(self.gram.values(sample, sample).diagonal())))
        return min(self.gram.magnitude, typical or np.inf) or 1.0

    def decider(self, expansion: Expansion, tol: float, signs_only: bool, n_fits: int) -> Decider:
        sums = KernelSums(self.gram, expansion, tol, n_fits)
        return lambda fit, rows: sums.at(sums.gram, rows, signs_only, fit)


class LinearSpace:
    offset = 0.0

    def __init__(self, X: Any) -> None:
        self.X = X

    def solve(self, problem: Problem, scales: Sequence[float], settings: Settings) -> list[Solution]:
        return solve_linear_path(self.X, problem, scales, settings)

    def solve_many(
        self, problem: Problem, edges: np.ndarray, blocks: list[int], scales: Sequence[float], settings: Settings
    ) -> Paths | None:
        return solve_many_linear(self.X, problem, edges, blocks, scales, settings)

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

    def decider(self, expansion: Expansion, tol: float, signs_only: bool, n_fits: int) -> Decider:
        assert n_fits == 1
        return lambda _, rows: linear_decisions(expansion, self.X[rows])


Space = KernelSpace | LinearSpace


def decision_batches(
    space: Space, expansion: Expansion, rows_of_fits: Sequence[np.ndarray], tol: float, signs_only: bool = False
) -> Iterator[tuple[int, np.ndarray]]:
    """Each fit's number with its decision values at some of its rows: with many classes, all would fill the memory."""
    decide = space.decider(expansion, tol, signs_only, len(rows_of_fits))
    step = padded(_BATCH_VALUES * len(rows_of_fits) // len(expansion.intercepts) + 1)
    for fit, rows in enumerate(rows_of_fits):
        yield from ((fit, decide(fit, rows[first : first + step])) for first in range(0, max(len(rows), 1), step))


class Spaces(SharedGrams):
    """Makes the spaces of several kernels on the same data."""

    def of(self, kernel: Kernel | None, n_uses: float, memory: int, by_gram: bool = False) -> tuple[Space, int]:
        """The space of a kernel (None: the precomputed matrix) for that many uses, and the memory left.

        The linear kernel has routes of its own, which share no work, unless it is to go ``by_gram`` like the others.
        """
        if type(kernel) is Linear and not by_gram:
            return LinearSpace(self.X), memory
        gram, memory = self.gram(kernel, n_uses, memory)
        return KernelSpace(gram), memory
