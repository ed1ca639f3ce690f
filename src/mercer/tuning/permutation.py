"""Could luck have done as well? One search, cross-validated on the true labels and on shuffles of them.

    p = (1 + the shuffles that did as well) / (1 + the shuffles)

That holds only if the true labels have no advantage. So nothing here comes from the tuner's own search, whose grid and
aim followed them: both are set afresh, from what every shuffle leaves the same.
"""

import warnings
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, TypedDict

import numpy as np
from sklearn import config_context
from sklearn.exceptions import FitFailedWarning

from mercer.model_selection import GridSearchCV
from mercer.model_selection.job import naming_rows
from mercer.model_selection.loops import reordered_scores
from mercer.tuning import rare
from mercer.tuning.metrics import METRICS, metric_name
from mercer.tuning.search import SearchOptions
from mercer.tuning.shuffles import Shuffles, shuffles_for
from mercer.tuning.splits import Split, rows_per_class, subset
from mercer.tuning.steps import Steps
from mercer.tuning.structure import Structure

_MOST_SHUFFLES = 100_000
_MOST_ROWS = 500  # every shuffle costs some hundreds of fits, and those to noise are the slowest
_INNER_FOLDS = 3
_TIE = 1e-9  # rounding must not break one in the true labels' favour


class PermutationTest(TypedDict):
    """The outcome, as a plain dictionary. The manual's page on honest errors lists its keys."""

    p_value: float
    n_permutations: int
    n_requested: int
    n_as_good: int
    scheme: str
    n_rows: int
    metric: str
    error: float
    shuffled_errors: list[float | None]


@dataclass(frozen=True)
class _Folds:
    """The tuner's folds as a splitter. Its ``groups`` are the rows' numbers, by which it finds groups and times."""

    options: SearchOptions
    classifies: bool
    structure: Structure

    def split(self, X: Any, y: np.ndarray, groups: np.ndarray) -> list[Split]:
        return self.options.telling_folds(y, self.classifies, self.structure.of(groups))

    def get_n_splits(self, *_: Any, **__: Any) -> int:
        return self.options.folds


def check_count(permutations: Any) -> None:
    is_whole = isinstance(permutations, Integral) and not isinstance(permutations, bool)
    if permutations is not None and not (is_whole and 1 <= permutations <= _MOST_SHUFFLES):
        raise ValueError(
            f"The number of permutations must be a whole number from 1 to {_MOST_SHUFFLES:,}, such as 200; "
            f"got {permutations!r}."
        )


def permutation_test(steps: Steps, rows: np.ndarray, metric: str | None, count: int) -> PermutationTest:
    """Test these rows, or a sample of many. ``steps`` has not chosen its aim, and ``metric`` is the user's."""
    options, rows = steps.options, _sample(steps, rows)
    (X, y), structure, numbers = steps.data(rows), steps.structure.of(rows), np.arange(len(rows))
    shuffles = shuffles_for(y, structure, count, options.seed, keeps_order=not options.shuffle)
    steps = _aimed(steps, y, shuffles, metric)
    pipeline, axes = steps.plan(X, np.resize(np.sort(y[shuffles.units]), len(y)))
    grid = {name: [axis.values[at] for at in axis.window] for name, axis in axes.items()}
    outer = SearchOptions(steps.search_metric, options.folds, options.shuffle, options.seed)
    inner = replace(outer, folds=min(options.folds, _INNER_FOLDS))
    scorer = METRICS[steps.search_metric].scorer()
    search = GridSearchCV(pipeline, grid, scoring=scorer, cv=_Folds(inner, steps.classifies, structure))
    activity = f"Testing against {shuffles.n_orders:,} shuffles of the labels of {len(y):,} rows"

    def errors(orders: Any, n_orders: int, **more: Any) -> np.ndarray:
        scores = reordered_scores(
            search, X, y, orders, n_orders, cv=_Folds(outer, steps.classifies, structure), scoring=scorer,
            groups=numbers, params={"groups": numbers}, client=options.client, checkpoint=options.checkpoint, **more,
        )  # fmt: skip
        return np.abs(scores)

    options.report(activity)
    with naming_rows(rows), config_context(enable_metadata_routing=False), warnings.catch_warnings():
        # A candidate may not suit an inner fold, as with more centres than rows. It is then passed over.
        warnings.simplefilter("ignore", FitFailedWarning)
        warnings.filterwarnings("ignore", "One or more of the test scores")
        try:
            error = float(errors([numbers], 1)[0])
        except ValueError:  # Every candidate failed. The first failure itself says why in fewer words.
            search.set_params(error_score="raise")
            errors([numbers], 1)
            raise
        shuffled = errors(
            shuffles.orders, shuffles.n_orders, error_score=np.nan, progress=lambda *at: options.report(activity, *at)
        )
    n_as_good = int(np.sum(~(shuffled > error * (1 + _TIE))))  # one that could not be scored counts against the model
    return PermutationTest(
        p_value=(1 + n_as_good) / (1 + len(shuffled)),
        n_permutations=len(shuffled),
        n_requested=count,
        n_as_good=n_as_good,
        scheme=shuffles.scheme,
        n_rows=len(rows),
        metric=steps.search_metric,
        error=error,
        shuffled_errors=[None if np.isnan(one) else one for one in shuffled.tolist()],
    )


def _sample(steps: Steps, rows: np.ndarray) -> np.ndarray:
    """Only independent rows may be picked by their class: among others, that would mark the true labels out."""
    options, y = steps.options, steps.y[rows]
    stratify = steps.classifies and options.shuffle and not steps.structure
    per_class = max(min(rows_per_class(True), _MOST_ROWS // len(np.unique(y))), rows_per_class(False))
    size = _MOST_ROWS if options.subsets else len(rows)
    some = subset(y, size, stratify=stratify, seed=options.seed, per_class=per_class)
    if fault := steps.fault(y[some]):
        raise ValueError(
            f"A sample of {len(some):,} rows is too small for the permutation test. {fault} "
            "To use every row, give --no-subsets, or in Python SearchOptions(subsets=False)."
        )
    return rows[some]


def _aimed(steps: Steps, y: np.ndarray, shuffles: Shuffles, metric: str | None) -> Steps:
    """Weigh uneven classes equally, or else the true labels and every shuffle might all tie on the commonest."""
    if not steps.classifies:
        return steps
    # Where shuffles change the classes' shares, a plain error would follow those and not the data.
    balances = shuffles.changes_shares or (metric != "error" and rare.is_uneven(y[shuffles.units]))
    metric = "balanced-error" if balances and metric != "auc" else metric_name(metric, steps.task)
    return replace(steps, options=replace(steps.options, metric=metric), rebalances=balances and steps.may_rebalance)
