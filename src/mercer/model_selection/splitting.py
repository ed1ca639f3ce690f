"""A splitter's splits as row numbers, and quickly where the same rows are split for many orders of their labels."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedKFold

from mercer._contract.private import _num_samples
from mercer.paths import as_positions

Split = tuple[np.ndarray, np.ndarray]
_MOST_REMEMBERED = 1 << 20  # rows


def splits_of(splitter: Any, X: Any, y: Any, params: dict[str, Any]) -> Iterator[Split]:
    n_rows = _num_samples(X)
    for split in splitter.split(X, y, **params):  # one at a time, since all of leave-one-out's may not fit
        yield from as_positions([split], n_rows)


class Resplitter:
    """``splits_of`` for many ``y``.

    Stratified folds deal out each class's rows in a way that depends only on the classes' sizes, and on the order in
    which they first appear. So the splitter is asked once for each such case, and its dealing is used again.
    """

    def __init__(self, splitter: Any) -> None:
        self.splitter, self._dealings = splitter, {}  # type: ignore[var-annotated]
        is_stratified = type(splitter) is StratifiedKFold
        self._repeats = is_stratified and (not splitter.shuffle or isinstance(splitter.random_state, Integral))

    def splits(self, X: Any, y: Any, params: dict[str, Any]) -> list[Split]:
        if not (self._repeats and np.ndim(y) == 1):
            return list(splits_of(self.splitter, X, y, params))
        y = np.asarray(y)
        order, fold_of = y.argsort(kind="stable"), np.empty(len(y), np.intp)
        starts = np.flatnonzero(np.append(True, y[order[1:]] != y[order[:-1]]))
        key = len(y), starts.tobytes(), order[starts].argsort().tobytes()
        if key in self._dealings:
            fold_of[order] = self._dealings[key]
        else:
            for number, (_, test) in enumerate(self.splitter.split(X, y, **params)):
                fold_of[test] = number
            if len(self._dealings) * len(y) < _MOST_REMEMBERED:
                self._dealings[key] = fold_of[order]
        return [
            ((fold_of != fold).nonzero()[0], (fold_of == fold).nonzero()[0]) for fold in range(self.splitter.n_splits)
        ]
