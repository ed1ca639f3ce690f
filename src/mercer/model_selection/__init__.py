"""Cross-validated tuning and validation loops that share work between candidates and folds."""

from mercer.model_selection.holdout import RotatingHoldout, rotating_holdout
from mercer.model_selection.loops import (
    cross_val_predict,
    cross_val_score,
    cross_validate,
    learning_curve,
    permutation_test_score,
    validation_curve,
)
from mercer.model_selection.report import Sharing, sharing
from mercer.model_selection.search import GridSearchCV, RandomizedSearchCV

__all__ = [
    "GridSearchCV",
    "RandomizedSearchCV",
    "RotatingHoldout",
    "Sharing",
    "cross_val_predict",
    "cross_val_score",
    "cross_validate",
    "learning_curve",
    "permutation_test_score",
    "rotating_holdout",
    "sharing",
    "validation_curve",
]
