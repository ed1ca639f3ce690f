"""Cross-validated tuning that shares work between candidates and folds."""

from mercer.model_selection.holdout import RotatingHoldout, rotating_holdout
from mercer.model_selection.search import GridSearchCV, RandomizedSearchCV

__all__ = ["GridSearchCV", "RandomizedSearchCV", "RotatingHoldout", "rotating_holdout"]
