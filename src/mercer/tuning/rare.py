"""Which classes are rare, and whether a model that was tuned for plain error has given up on one."""

from typing import Any

import numpy as np

from mercer._conventions.spelling import as_known, listing

# Rows of a class, as a share of the commonest one's.
_RARE, _UNEVEN = 0.3, 2 / 3
_FEWEST_ROWS = 5  # fewer can be neither learned nor judged
# By metric, the recall below which a rare class is missed, and one that is only small. A metric that the user chose
# for a class's sake asks for more.
LEAST_RECALLS = {None: (0.2, 0.05), "f1": (0.5, 0.5), "auc": (0.5, 0.5)}
_SCALE_STEPS = 5


def is_uneven(y: np.ndarray) -> bool:
    """Whether weighing the classes equally would change what a model learns."""
    counts = np.unique(y, return_counts=True)[1]
    return bool(counts.min() <= _UNEVEN * counts.max())


def missed_class(y: np.ndarray, truth: np.ndarray, prediction: np.ndarray, positive: Any, metric: str | None) -> Any:
    """The rarest class of ``y`` that held-out predictions seldom find, or None. ``positive`` is one that matters."""
    classes, counts = np.unique(y, return_counts=True)
    is_named = classes == positive
    least = np.where(is_named | (counts <= _RARE * counts.max()), *LEAST_RECALLS[metric])
    is_real = (counts >= _FEWEST_ROWS) & (not _is_scale(classes, counts))
    for at in counts.argsort(kind="stable"):
        found = prediction[truth == classes[at]] == classes[at]
        if (
            counts[at] <= _UNEVEN * counts.max()
            and (is_real[at] or is_named[at])
            and found.sum() < least[at] * len(found)
        ):
            return classes[at].item()
    return None


def _is_scale(classes: np.ndarray, counts: np.ndarray) -> bool:
    """Ratings thin out to both ends by nature, and taking a 3 for a 4 is no failure to find anything."""
    if classes.dtype.kind not in "iu" or len(classes) < _SCALE_STEPS or (np.diff(classes) != 1).any():
        return False
    peak, steps = counts.argmax(), np.diff(counts)
    return bool(0 < peak < len(steps) and (steps[:peak] >= 0).all() and (steps[peak:] <= 0).all())


def rarest_class(y: np.ndarray, classes: np.ndarray) -> Any:
    """Of equally rare ones the last, as 1 is of 0 and 1. A few stray rows do not count beside two real classes."""
    seen = dict(zip(*np.unique(y, return_counts=True), strict=True))
    classes, counts = classes[::-1], np.array([seen.get(label, 0) for label in classes[::-1]])
    real = counts >= _FEWEST_ROWS
    return classes[np.where(real | (real.sum() < 2), counts, len(y) + 1).argmin()].item()


def check_positive(positive: Any, task: str) -> None:
    if positive is not None and task != "classification":
        raise ValueError("A positive class is for classification, and the target is a quantity.")


def class_called(typed: Any, classes: np.ndarray) -> Any:
    """The class that the user means, who may have typed ``yes`` for ``Yes`` or ``1.0`` for 1."""
    names = classes.astype(str).tolist()
    (name,) = as_known([str(typed)], names)
    if name not in names:
        raise ValueError(f"There is no class {typed!r}. The classes are {listing(names)}.")
    return classes[names.index(name)].item()
