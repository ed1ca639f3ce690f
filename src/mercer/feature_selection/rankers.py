"""Fitting one model on fewer and fewer columns, and saying how much it uses each."""

import copy
from typing import Any

import numpy as np
from sklearn.base import clone

from mercer._contract.arguments import validate_arguments
from mercer._contract.arrays import dense
from mercer._contract.private import _get_feature_importances
from mercer._machine.memory import memory_budget
from mercer.dual.linear import suits_gram
from mercer.kernels import Linear
from mercer.kernels.ablation import column_contributions
from mercer.kernels.catalogue import FormulaKernel
from mercer.kernels.matrix import MatrixGram
from mercer.paths import Answers
from mercer.svm.answering import answers_of
from mercer.svm.base import BaseSVM
from mercer.svm.spaces import KernelSpace, Space
from mercer.svm.training import train
from mercer.svm.validation import check_data, require_two_classes, take_sample


class Refits:
    """Any estimator, cloned and fitted on the ``rows`` for each set of columns."""

    def __init__(self, estimator: Any, getter: Any, X: Any, y: Any, rows: np.ndarray, params: dict[str, Any]) -> None:
        self.estimator, self.getter, self.X, self.y, self.params = estimator, getter, X[rows], y[rows], params

    def fit(self, columns: np.ndarray) -> None:
        self.model = clone(self.estimator).fit(self.X[:, columns], self.y, **self.params)

    def importances(self) -> np.ndarray:
        return np.ravel(_get_feature_importances(self.model, self.getter, transform_func="square"))


class _Products:
    """The rows' dot products over the columns that are left, from which those of the removed ones are subtracted."""

    def __init__(self, X: np.ndarray) -> None:
        self.all_columns = X
        self._recompute(np.arange(X.shape[1]))

    def _recompute(self, columns: np.ndarray) -> None:
        self.columns, self.X = columns, self.all_columns.take(columns, axis=1)
        self.matrix, self.is_left = self.X @ self.X.T, np.ones(len(columns), bool)
        self.least = self.matrix.diagonal() / 4

    def keep(self, columns: np.ndarray) -> None:
        stays = np.zeros(len(self.columns), bool)
        stays[self.columns.searchsorted(columns)] = True
        removed, self.is_left = self.X[:, self.is_left > stays], stays
        self.matrix -= np.dot(removed, removed.T)
        # What is left of a much larger sum has lost digits. Starting afresh also drops the columns that are gone.
        if 2 * len(columns) < len(self.columns) or (self.matrix.diagonal() < self.least).any():
            self._recompute(columns)


class WarmSVM:
    """One of our SVMs with a built-in kernel. Each fit starts from the last one's coefficients."""

    @staticmethod
    def suits(estimator: Any, getter: Any, params: dict[str, Any]) -> bool:
        is_ours = isinstance(estimator, BaseSVM) and type(estimator).__module__.startswith("mercer.")
        if not is_ours or getter != "auto" or not params.keys() <= {"sample_weight"}:
            return False
        if isinstance(kernel := estimator.kernel, str):
            return kernel != "precomputed"
        return isinstance(kernel, FormulaKernel) and not kernel.measure.widths

    def __init__(self, estimator: Any, X: Any, y: Any, rows: np.ndarray, weights: Any) -> None:
        validate_arguments(estimator)
        self.asked = asked = estimator.specify()
        self.data = data = check_data(copy.copy(estimator), X, y, weights, asked.rule.target)
        self.sample, self.memory = take_sample(data, rows, asked.class_weight), memory_budget(estimator.cache_size)
        require_two_classes(data, self.sample)
        self.kernel: Any = asked.kernel_for(data, self.sample)
        self.guess: Any = None
        self.products = None
        self.places = np.zeros(len(data.y), np.intp)  # of each row in the sample
        self.places[self.sample.rows] = np.arange(len(self.sample.rows))
        may_be_dense = isinstance(data.X, np.ndarray) or data.X.shape[1] <= len(data.y)  # no larger than the products
        if type(self.kernel) is Linear and may_be_dense and 32 * len(data.y) ** 2 < self.memory:
            X = dense(data.X)
            # With Σβ = 0 the origin changes only the intercept, and a far one would cost digits.
            moved = X - X[self.sample.rows].mean(axis=0, dtype=np.float64) * (asked.rule.target != "outliers")
            if suits_gram(moved, len(rows), asked.cost * self.sample.weights.max()):
                self.products = _Products(moved)

    def fit(self, columns: np.ndarray) -> None:
        memory, asked = self.memory, self.asked
        if self.products:
            self.products.keep(columns)
            self.space: Space = KernelSpace(MatrixGram(self.products.matrix))
        else:
            self.X = self.data.X[:, columns]
            data = self.data._replace(X=self.X)
            self.kernel = asked.kernel_for(data, self.sample)
            self.space, memory = data.spaces().of(self.kernel, 2, memory)
        self.expansion = train(asked, self.space, self.sample, [float(asked.cost)], memory, self.guess).expansion
        # Where a fit is cut short, or is not convex, its answer depends on its start.
        if asked.max_iter < 0 and self.kernel.is_mercer:
            mixture = self.expansion.mixture
            self.guess = np.zeros((len(mixture.weights), len(self.sample.rows)))
            self.guess[:, self.places[mixture.rows]] = mixture.weights

    def importances(self) -> np.ndarray:
        """By how much ‖w‖² would fall without each column, summed over the machines."""
        mixture, _, normals = self.expansion
        if normals is not None:
            return np.square(dense(normals)).sum(axis=0)
        betas = np.zeros((mixture.n_sums, len(self.data.y)))
        for part, targets in mixture.pieces(len(self.data.y)):
            np.add.at(betas, (targets[:, None], mixture.rows[part]), mixture.weights[:, part])  # rows may repeat
        if self.products:
            return np.square(betas @ self.products.X).sum(axis=0)[self.products.is_left]
        each = [column_contributions(self.kernel, self.X[beta.nonzero()[0]], beta[beta != 0]) for beta in betas]
        return np.sum(each, axis=0)

    def answers(self, rows: np.ndarray, wants_decisions: bool) -> Answers:
        return answers_of(self.asked, self.space, self.expansion, self.sample.classes, 1, [rows], wants_decisions)[0]
