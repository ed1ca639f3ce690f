"""Automatic tuning: a grid suited to the data, a search that grows it, and an honest error estimate."""

from mercer.tuning.assessment import Assessment, assess
from mercer.tuning.average import Average
from mercer.tuning.choice import Choice, Entry
from mercer.tuning.importance import column_importances
from mercer.tuning.metrics import METRICS
from mercer.tuning.model import TunedModel, encode
from mercer.tuning.recipes import Recipe
from mercer.tuning.search import Axis, SearchOptions, Stage, search_grid, short_name
from mercer.tuning.splits import take
from mercer.tuning.structure import Structure
from mercer.tuning.tuner import Tuning, tune

__all__ = [
    "METRICS",
    "Assessment",
    "Average",
    "Axis",
    "Choice",
    "Entry",
    "Recipe",
    "SearchOptions",
    "Stage",
    "Structure",
    "TunedModel",
    "Tuning",
    "assess",
    "column_importances",
    "encode",
    "search_grid",
    "short_name",
    "take",
    "tune",
]
