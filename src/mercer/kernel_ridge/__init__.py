"""Kernel ridge regression and classification, with any kernel or with a metric that is learned."""

from mercer.kernel_ridge.estimators import KernelRidge, KernelRidgeClassifier, KernelRidgeCV

__all__ = ["KernelRidge", "KernelRidgeCV", "KernelRidgeClassifier"]
