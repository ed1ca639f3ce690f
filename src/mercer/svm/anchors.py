"""Fits on all the rows, for splits that leave out only a few: each is then near its anchor, or the same.

A start changes how soon a convex problem is solved, and not what it is solved to. So the held-out rows leak nothing.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mercer._machine.costs import ANCHORED_SHARE, ANCHORED_SPLITS
from mercer.kernels.sums import segment_sums
from mercer.svm.expansion import Expansion
from mercer.svm.shared import Shared
from mercer.svm.specification import Specification
from mercer.svm.training import train
from mercer.svm.validation import Sample, take_sample


class Anchor(NamedTuple):
    expansion: Expansion
    classes: np.ndarray | None
    table: np.ndarray  # the coefficients, with a column for each of the user's rows
    sources: np.ndarray  # the user's row for each row of the data
    needed: np.ndarray | None  # the support vectors, if no other row has any say in the model

    def guess(self, sample: Sample) -> np.ndarray | None:
        fits = sample.classes is None or len(sample.classes) == len(self.classes)  # type: ignore[arg-type]
        return self.table.take(self.sources[sample.rows], axis=1) if fits else None

    def stands_for(self, rows: np.ndarray) -> bool:
        """Whether a fit on these rows gives the same model."""
        if self.needed is None:
            return False
        counts = np.bincount(rows, minlength=len(self.sources))
        return bool(counts[self.needed].all()) and counts.max() == 1


def with_anchors(asked: Specification, costs: Sequence[float], shared: Shared) -> Shared:
    """Add an anchor for each of the rising costs, if the splits call for them."""
    data, folds = shared.data, shared.folds
    if len(folds.splits) < ANCHORED_SPLITS or folds.ys is not None or asked.calibrates or costs[-1] == np.inf:
        return shared
    sources = np.arange(len(data.y)) if folds.sources is None else folds.sources
    if len(folds.splits[0][0]) < ANCHORED_SHARE * (sources.max() + 1):
        return shared
    rows = sources if folds.sources is None else np.union1d(*folds.splits[0])
    sample = take_sample(data, rows[np.unique(sources[rows], return_index=True)[1]], asked.class_weight)
    kernel = asked.kernel_for(data, sample)
    # Only a kernel that is known to be valid will do: a local optimum remembers its start.
    if kernel is None or not kernel.is_mercer or (sample.classes is not None and sample.n_classes < 2):
        return shared
    own = shared if shared.space else shared.with_space(kernel, [(asked, costs)], [0])
    is_same_problem = own is shared and folds.sources is None and not isinstance(asked.class_weight, str)
    weights, anchors, guess = np.bincount(sample.rows, sample.weights), [], None
    for cost in costs:
        expansion = train(asked, own.space, sample, [cost], own.memory, guess).expansion
        mixture = expansion.mixture
        table = np.zeros((len(mixture.weights), sources.max() + 1))
        table[:, sources[mixture.rows]] = mixture.weights
        # Without a free support vector, a machine's intercept lies between rows that are none.
        sizes = abs(mixture.weights)
        is_free = (sizes > 0) & (sizes < (1 - 1e-9) * cost * weights[mixture.rows])
        is_pinned = segment_sums(is_free, mixture.segments, mixture.targets, mixture.n_sums).all()
        stands = is_same_problem and asked.formulation.has_fixed_bounds and is_pinned
        anchors.append(Anchor(expansion, sample.classes, table, sources, mixture.rows if stands else None))
        guess = anchors[-1].guess(sample)
    return shared._replace(anchors=anchors)
