"""Error rates over all thresholds."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from mercer.metrics.trials import sorted_trials


class ROC(NamedTuple):
    """A receiver operating characteristic, from (0, 0) to (1, 1).

    Attributes
    ----------
    far, tar : ndarray
        The false and the true accept rate at each threshold.
    thresholds : ndarray
        Infinity, then every distinct score in decreasing order.
    """

    far: np.ndarray
    tar: np.ndarray
    thresholds: np.ndarray

    @property
    def area(self) -> float:
        """The chance that a genuine trial outscores an impostor, with a tie counted as a half."""
        return float(np.trapezoid(self.tar, self.far))


class DET(NamedTuple):
    """A detection error trade-off curve.

    Attributes
    ----------
    far, frr : ndarray
        The false accept and the false reject rate at each threshold.
    thresholds : ndarray
        Infinity, then every distinct score in decreasing order.
    """

    far: np.ndarray
    frr: np.ndarray
    thresholds: np.ndarray

    @property
    def deviates(self) -> tuple[np.ndarray, np.ndarray]:
        """Both rates as standard normal deviates, the axes on which Gaussian scores give a straight line."""
        return ndtri(self.far), ndtri(self.frr)


class PrecisionRecall(NamedTuple):
    """A precision-recall curve, from recall 0 to recall 1.

    Attributes
    ----------
    precision : ndarray
        The share of the accepted trials that are genuine. It is 1 where none is accepted, and it ends at the
        genuine share of all the trials.
    recall : ndarray
        The share of the genuine trials that are accepted.
    thresholds : ndarray
        Infinity, then every distinct score in decreasing order.
    """

    precision: np.ndarray
    recall: np.ndarray
    thresholds: np.ndarray

    @property
    def average_precision(self) -> float:
        """The mean, over the genuine trials, of the precision at the threshold that first accepts each."""
        return float(np.sum(np.diff(self.recall) * self.precision[1:]))


def roc(y_true: ArrayLike, scores: ArrayLike, *, pos_label: Any = None, classes: Any = None) -> ROC:
    """The true accept rate against the false accept rate.

    Parameters
    ----------
    y_true : array-like of shape (n_trials,)
        Two classes: genuine and impostor. With a table of scores, each row's class.
    scores : array-like of shape (n_trials,) or (n_rows, n_classes)
        Higher means more likely genuine. Negate a distance. In a table, such as a filter bank's ``class_scores``,
        every entry is a trial, which is genuine in the column of the row's own class.
    pos_label : optional
        The genuine class. By default the greater of two numbers or booleans; text labels need it.
        Of a table, it picks one column.
    classes : array-like of shape (n_classes,), optional
        The class of each column of a table. By default the sorted classes of ``y_true``.

    Returns
    -------
    ROC
        Unpacks as ``far, tar, thresholds`` and has ``area``.
    """
    thresholds, false_accepts, true_accepts = sorted_trials(y_true, scores, pos_label, classes).accepted_counts()
    return ROC(false_accepts / false_accepts[-1], true_accepts / true_accepts[-1], thresholds)


def det(y_true: ArrayLike, scores: ArrayLike, *, pos_label: Any = None, classes: Any = None) -> DET:
    """The false reject rate against the false accept rate. The parameters are those of `roc`."""
    far, tar, thresholds = roc(y_true, scores, pos_label=pos_label, classes=classes)
    return DET(far, 1 - tar, thresholds)


def roc_area(y_true: ArrayLike, scores: ArrayLike, *, pos_label: Any = None, classes: Any = None) -> float:
    """The area under the ROC curve. The parameters are those of `roc`."""
    return roc(y_true, scores, pos_label=pos_label, classes=classes).area


def precision_recall(
    y_true: ArrayLike, scores: ArrayLike, *, pos_label: Any = None, classes: Any = None
) -> PrecisionRecall:
    """Precision against recall, which shows how well a rare class is found. The parameters are those of `roc`."""
    thresholds, false_accepts, true_accepts = sorted_trials(y_true, scores, pos_label, classes).accepted_counts()
    precision = np.append(1, true_accepts[1:] / (true_accepts + false_accepts)[1:])
    return PrecisionRecall(precision, true_accepts / true_accepts[-1], thresholds)
