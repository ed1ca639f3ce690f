"""Choosing columns by removing the least useful ones, a few at a time."""

from mercer.feature_selection.estimators import RFE, RFECV

__all__ = ["RFE", "RFECV"]
