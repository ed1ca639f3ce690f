"""The one engine for work over folds: a plan of shared steps, the loop that runs it, and the scoring of its answers."""

from mercer.paths.plans import (
    Answers,
    Cell,
    Folds,
    OffersPath,
    Step,
    as_positions,
    batches,
    each_batch,
    each_split,
    group_candidates,
    together,
)
from mercer.paths.running import collect, map_splits, run_plan

__all__ = [
    "Answers",
    "Cell",
    "Folds",
    "OffersPath",
    "Step",
    "as_positions",
    "batches",
    "collect",
    "each_batch",
    "each_split",
    "group_candidates",
    "map_splits",
    "run_plan",
    "together",
]
