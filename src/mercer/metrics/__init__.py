"""Verification metrics: how well a score parts genuine trials from impostors.

A trial is accepted when its score is at or above the threshold.
"""

from mercer.metrics.curves import DET, ROC, PrecisionRecall, det, precision_recall, roc, roc_area
from mercer.metrics.operating_points import (
    EqualErrorRate,
    OperatingPoint,
    equal_error_rate,
    true_accept_rate,
)
from mercer.metrics.resampling import bootstrap_interval

__all__ = [
    "DET",
    "ROC",
    "EqualErrorRate",
    "OperatingPoint",
    "PrecisionRecall",
    "bootstrap_interval",
    "det",
    "equal_error_rate",
    "precision_recall",
    "roc",
    "roc_area",
    "true_accept_rate",
]
