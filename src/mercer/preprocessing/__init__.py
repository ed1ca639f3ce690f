"""From tables and images to the matrix that a model needs, by transformers that are fitted inside folds."""

from mercer.preprocessing.columns import MAX_DISTINCT_TEXTS, column_kinds, match_names
from mercer.preprocessing.encoder import MAX_CATEGORIES, TableEncoder
from mercer.preprocessing.scaling import Scaler, choose_scaling
from mercer.preprocessing.target import MAX_CLASSES, as_target, choose_task

__all__ = [
    "MAX_CATEGORIES",
    "MAX_CLASSES",
    "MAX_DISTINCT_TEXTS",
    "Scaler",
    "TableEncoder",
    "as_target",
    "choose_scaling",
    "choose_task",
    "column_kinds",
    "match_names",
]
