"""What the steps of an SVM's plan hand down: the checked data and its splits, then a space, then whole-data fits."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from mercer._machine.costs import FEW_SPLITS
from mercer._machine.memory import memory_budget
from mercer._machine.threads import usable_cores
from mercer.dual.linear import suits_gram
from mercer.kernels import Kernel, Linear
from mercer.paths import Folds
from mercer.svm.spaces import Spaces
from mercer.svm.specification import Specification
from mercer.svm.validation import Data, Sample, take_sample


class Shared(NamedTuple):
    data: Data
    folds: Folds
    spaces: Spaces
    memory: int = 0
    space: Any = None  # unless the kernel depends on the training rows
    anchors: Any = None  # see ``anchors.py``

    @classmethod
    def of(cls, data: Data, folds: Folds, n_kernels: int) -> Self:
        # The rows to answer for may include the training rows, if those are scored too.
        held_out = [
            np.setdiff1d(rows, train) if len(train) + len(rows) > len(data.y) else rows
            for train, rows in (folds.splits if len(folds.splits) <= FEW_SPLITS else ())
        ]
        return cls(data, folds, data.spaces(held_out, n_kernels))

    def with_budget(self, cache_size: float | None) -> Self:
        return self._replace(memory=memory_budget(cache_size) // usable_cores())

    def with_space(
        self, kernel: Kernel | None, chains: Sequence[tuple[Specification, Sequence[float]]], splits: Sequence[int]
    ) -> Self:
        """A space for these chains of rising costs, on each of the splits."""
        sizes = np.array([len(self.folds.splits[split][0]) for split in splits])
        # A fit wants each of its values about twice, and further costs find most of theirs at hand.
        passes = sum(min(len(costs) + 1, 3) * (3 if asked.calibrates else 1) for asked, costs in chains)
        n_uses = passes * float(np.square(sizes / len(self.data.y)).sum())
        largest = max(costs[-1] for _, costs in chains) * self.data.copies.max()
        by_gram = type(kernel) is Linear and len(splits) > 1 and suits_gram(self.data.X, sizes.max(), largest)
        space, memory = self.spaces.of(kernel, n_uses, self.memory, by_gram)
        return self._replace(space=space, memory=memory)

    def sample(self, asked: Specification, splits: Sequence[int]) -> Sample:
        """The training rows of these splits, end to end."""
        folds, classes, y = self.folds, self.data.classes, None
        each = [folds.splits[split][0] for split in splits]
        # Rows go in a stored matrix's order, unless the folds for probabilities go by their own.
        if len(folds.splits) <= FEW_SPLITS and not asked.calibrates and folds.sources is None:
            each = [rows[np.argsort(self.spaces.groups[rows], kind="stable")] for rows in each]
        if folds.ys is not None:
            y = np.concatenate([folds.ys[split][rows] for split, rows in zip(splits, each, strict=True)]).ravel()
            if classes is not None and (classes.take(classes.searchsorted(y), mode="clip") != y).any():
                raise ValueError("The splits' targets do not have the same classes.")
            y = np.asarray_chkfinite(y, np.float64) if classes is None else classes.searchsorted(y)
        y = None if asked.rule.target == "outliers" else y
        return take_sample(self.data, np.concatenate(each), asked.class_weight, y, [len(rows) for rows in each])
