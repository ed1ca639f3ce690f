"""Labels and scores, checked and turned into the two sorted lists that every metric reads."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mercer._machine.threads import parallel_map

_THREADED_SIZE = 50_000


class Trials(NamedTuple):
    """The scores of each kind of trial, in increasing order."""

    genuine: np.ndarray
    impostor: np.ndarray

    def accepted_counts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Thresholds falling from infinity, with the impostors and the genuine trials that each accepts."""
        scores = np.concatenate([self.genuine, self.impostor, np.full(1, np.inf, self.genuine.dtype)])
        order = scores.argsort(kind="stable")[::-1]  # a stable sort merges sorted runs in linear time
        scores = scores[order]
        ends = np.flatnonzero(np.append(scores[1:] != scores[:-1], True))
        true_accepts = np.cumsum(order < len(self.genuine))[ends]
        return scores[ends], ends - true_accepts, true_accepts


def checked_trials(y_true: ArrayLike, scores: ArrayLike, pos_label: Any, classes: Any) -> tuple[np.ndarray, np.ndarray]:
    """Whether each trial is genuine, and its score."""
    labels, values = _flat(y_true, "y_true"), np.asarray(scores)
    is_table = values.ndim == 2 and (values.shape[1] > 1 or classes is not None)
    values = values if is_table else _flat(values, "scores")
    if len(labels) != len(values):
        raise ValueError(f"y_true has {len(labels)} labels and scores has {len(values)} values.")
    if is_table:
        (labels, values), pos_label = _claims(labels, values, pos_label, classes), True
    if values.dtype.kind == "c":
        raise ValueError("scores must be real numbers, not complex.")
    if values.dtype != np.float32:
        values = values.astype(np.float64, copy=False)
    return _genuine_mask(labels, pos_label), values


def sorted_trials(y_true: ArrayLike, scores: ArrayLike, pos_label: Any, classes: Any) -> Trials:
    """Split the scores by label and sort each part, which is far quicker than sorting labels along."""
    is_genuine, values = checked_trials(y_true, scores, pos_label, classes)

    def sorted_part(mask: np.ndarray) -> np.ndarray:
        part = values.compress(mask)
        part.sort()
        if not np.isfinite(part[[0, -1]]).all():
            raise ValueError("scores holds NaN or infinity.")
        return part

    each = parallel_map if len(values) >= _THREADED_SIZE else map
    return Trials(*each(sorted_part, [is_genuine, ~is_genuine]))


def _claims(labels: np.ndarray, table: np.ndarray, pos_label: Any, classes: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each row's claim to be of each class, or of ``pos_label`` alone, row by row: its truth and its score."""
    names = (np.unique(labels) if classes is None else np.ravel(classes)).tolist()
    if len(names) != table.shape[1]:
        raise ValueError(
            f"scores has {table.shape[1]} columns, for {len(names)} classes. "
            "Give the class of each column, as in classes=model.classes_."
        )
    if pos_label is not None and pos_label not in names:
        raise ValueError(f"pos_label={pos_label!r} is not the class of any column of scores.")
    columns = range(len(names)) if pos_label is None else [names.index(pos_label)]
    truth = np.column_stack([labels == names[column] for column in columns])
    if not truth.any():
        raise ValueError(f"No label in y_true is the class of a column, such as {names[columns[0]]!r}.")
    return truth.ravel(), table[:, columns].ravel()


def _flat(values: ArrayLike, name: str) -> np.ndarray:
    array = np.asarray(values)
    if array.ndim == 0 or array.size != len(array):
        raise ValueError(f"{name} must hold one value for each trial, but has shape {array.shape}.")
    return array.reshape(-1)


def _genuine_mask(labels: np.ndarray, pos_label: Any) -> np.ndarray:
    if len(labels) == 0:
        raise ValueError("y_true is empty.")
    if labels.dtype.kind in "fO" and (labels != labels).any():
        raise ValueError("y_true holds NaN.")
    is_first = labels == labels[0]
    pair = labels[[0, is_first.argmin()]].tolist()
    if is_first.all():
        raise ValueError(f"y_true holds only the class {pair[0]!r}; genuine and impostor trials are needed.")
    if not (is_first | (labels == pair[1])).all():
        raise ValueError("y_true holds more than two classes. Pass `y_true == label` to verify one of them.")
    if pos_label is None:
        if not all(isinstance(label, int | float) for label in pair):
            raise ValueError(f"Say with pos_label whether {pair[0]!r} or {pair[1]!r} marks a genuine trial.")
        pos_label = max(pair)
    if pos_label not in pair:
        raise ValueError(f"pos_label={pos_label!r} is neither of the classes {pair[0]!r} and {pair[1]!r}.")
    return is_first if pos_label == pair[0] else ~is_first
