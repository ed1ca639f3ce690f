"""From tables and images to the matrix that a model needs, by transformers that are fitted inside folds."""

from mercer.preprocessing.columns import column_kinds
from mercer.preprocessing.encoder import TableEncoder, transformer_for
from mercer.preprocessing.scaling import Scaler, choose_scaling
from mercer.preprocessing.target import as_target, choose_task
from mercer.preprocessing.words import Vocabulary

__all__ = [
    "Scaler",
    "TableEncoder",
    "Vocabulary",
    "as_target",
    "choose_scaling",
    "choose_task",
    "column_kinds",
    "transformer_for",
]
