"""Regularised least squares, for regression and classification."""

from mercer.linear_model.iteration import Landweber, LandweberClassifier, landweber
from mercer.linear_model.ridge import Ridge, RidgeClassifier
from mercer.linear_model.ridge_cv import RidgeCV
from mercer.linear_model.tsvd import TSVD, TSVDClassifier

__all__ = [
    "TSVD",
    "Landweber",
    "LandweberClassifier",
    "Ridge",
    "RidgeCV",
    "RidgeClassifier",
    "TSVDClassifier",
    "landweber",
]
