"""Kernel ridge regression and classification, with any kernel or with a metric that is learned."""

from mercer.kernel_ridge.estimators import KernelRidge, KernelRidgeClassifier, KernelRidgeCV
from mercer.kernel_ridge.metric_estimators import LearnedMetricClassifier, LearnedMetricRegressor
from mercer.kernel_ridge.metric_map import Metric

__all__ = [
    "KernelRidge",
    "KernelRidgeCV",
    "KernelRidgeClassifier",
    "LearnedMetricClassifier",
    "LearnedMetricRegressor",
    "Metric",
]
