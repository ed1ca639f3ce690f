"""The least-squares problems of many training sets, all derived from one pass over the data."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mercer.linalg import Centred
from mercer.linalg.centring import select_rows
from mercer.linalg.data import centred_as_checked, in_fastest_form
from mercer.linalg.lapack import mirrored
from mercer.linalg.rounding import EPSILON
from mercer.linear_model.problem import LeastSquares

_LEAST_SHARE = 1 / 16  # with less of the sum of squares than this, a fold would lose digits by subtraction


class SharedProblem:
    """A problem on all the rows, from whose Gram matrix that of a training set follows.

    For tall data, the rows left out are subtracted. For wide data, those kept are a submatrix.
    """

    def __init__(
        self, X: Any, Y: np.ndarray, weights: Any, fit_intercept: bool, training_sets: Sequence[np.ndarray]
    ) -> None:
        self.X, self.Y, self.weights = in_fastest_form(X), Y, weights
        self.full = full = LeastSquares.of(self.X, Y, weights, fit_intercept)
        self.training_sets, self.parts = training_sets, []
        if full.iterates:
            return
        n_rows, n_features = X.shape
        self.target_sizes = np.einsum("ij,ij->j", full.targets, full.targets)
        self.sides = np.c_[full.targets, full.data.root]
        # If each row is left out once, as in K-fold, the parts to subtract add up to the whole.
        few = 1 < len(training_sets) <= n_rows // n_features
        if few and (np.bincount(np.concatenate(training_sets), minlength=n_rows) == len(training_sets) - 1).all():
            self.omitted = [self._omitted(rows) for rows in training_sets]
            if all(rows is not None for rows in self.omitted):
                self.parts = [self._sums(rows) for rows in self.omitted]
        if self.parts:
            gram, self.cross = (sum(terms[1:], terms[0]) for terms in zip(*self.parts, strict=True))
        else:
            gram, self.cross = full.data.gram(self.sides if full.data.tall else None)
        full.normal = mirrored(gram), self.cross[:, :-1] if full.data.tall else None, gram.diagonal()

    def _omitted(self, rows: np.ndarray) -> Any:
        """The other rows, or None if there are none or a row is repeated."""
        left_out = np.ones(len(self.Y), bool)
        left_out[rows] = False
        omitted = np.flatnonzero(left_out)
        return omitted if 0 < len(omitted) == len(self.Y) - len(rows) else None

    def _sums(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.full.data.subset(rows, tall=True).gram(select_rows(self.sides, rows))

    def fold(self, split: int) -> LeastSquares:
        """The problem on one training set."""
        rows, full = self.training_sets[split], self.full
        if not len(rows) or (self.weights is not None and not self.weights[rows].any()):
            raise ValueError("A split has no training row of non-zero weight.")
        omitted = None if full.iterates else self.omitted[split] if self.parts else self._omitted(rows)
        derived = None
        if omitted is not None and not full.data.tall:
            derived = self._by_selection(rows)
        elif omitted is not None and len(rows) >= max(self.X.shape[1], len(omitted)):
            derived = self._by_subtraction(rows, *(self.parts[split] if self.parts else self._sums(omitted)))
        if derived and derived.normal[0].trace() > _LEAST_SHARE * derived.normal[2].sum():
            return derived
        return self._problem(rows)

    def _problem(self, rows: np.ndarray, data: Centred | None = None) -> LeastSquares:
        data = data or centred_as_checked(self.X, self.weights, self.full.fit_intercept, rows)
        return self.full.with_data(data, select_rows(self.Y, rows))

    def _by_subtraction(self, rows: np.ndarray, gram: np.ndarray, cross: np.ndarray) -> LeastSquares | None:
        full, sizes = self.full, self.full.normal[2]
        gram, cross = full.normal[0] - gram, self.cross - cross
        weight = len(rows) if self.weights is None else self.weights[rows].sum()
        step = cross[:, -1] / weight * full.fit_intercept  # from the whole's mean to the fold's
        data = full.data.subset(rows)
        if full.fit_intercept:
            data.move_to_mean(step)
        problem = self._problem(rows, data)
        if (np.einsum("ij,ij->j", problem.targets, problem.targets) < _LEAST_SHARE**4 * self.target_sizes).any():
            return None  # a huge target among the rows left out has swamped XᵀY
        gram -= np.outer(step, weight * step).T
        # Only a feature that is constant throughout may have an exact zero on the diagonal.
        np.fill_diagonal(gram, np.maximum(gram.diagonal(), EPSILON * sizes))
        target_step = np.einsum("i,ij->j", full.data.root[rows], select_rows(full.targets, rows))
        problem.normal = gram, cross[:, :-1] - np.outer(step, target_step), sizes
        return problem

    def _by_selection(self, rows: np.ndarray) -> LeastSquares:
        problem = self._problem(rows)
        gram = self.full.normal[0].T[rows].take(rows, axis=1)
        sizes = gram.diagonal().copy()
        if problem.fit_intercept:
            unit = problem.data.root / np.sqrt(problem.data.weight)
            half = gram @ unit
            half -= (half @ unit / 2) * unit
            gram -= np.c_[half, unit] @ np.c_[unit, half].T
            sizes += abs(2 * half * unit)
            np.fill_diagonal(gram, np.maximum(gram.diagonal(), EPSILON * sizes))
        problem.normal = gram.T, None, sizes
        return problem
