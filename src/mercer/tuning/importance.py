"""Which columns matter: how much worse a model does on held-out rows when one column is shuffled among them."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from mercer._contract.arrays import dense
from mercer.preprocessing.columns import FEATURE_KINDS, match_names
from mercer.tuning.assessment import Assessment, assess_parts
from mercer.tuning.splits import as_rows, rows_per_class, subset, take

MAX_COLUMNS = 200
_ROWS = 2500
_SHUFFLES = 2, 10  # the fewest and the most
_BLOCKS = 20
_FALSE_ALARMS = 0.01  # the chance that any useless column passes its margin


def column_importances(assessment: Assessment, X: Any, seed: int = 0) -> pd.DataFrame:
    """Permutation importance, with each row answered by the model that had not seen it.

    Columns that say the same thing can stand in for each other, so each of them may seem to matter little.

    Parameters
    ----------
    assessment : Assessment
    X : DataFrame, array or sparse matrix
        The data in which ``assessment.rows`` are positions. The model may use up to 200 of its columns.
    seed : int

    Returns
    -------
    DataFrame
        A row for each column that the model uses, the most important first. ``importance`` is the mean rise of the
        assessment's error over the shuffles, and ``spread`` is its standard deviation. ``margin`` is how high
        the luck of these rows could lift a column of no use, among so many: an importance below it shows nothing.
    """
    X = as_rows(X)
    names = measured_columns(assessment, X)
    if not names:
        raise ValueError(f"Importance is measured for tables of up to {MAX_COLUMNS} columns, and not for images.")
    # Balanced error and the ROC area do not depend on the classes' shares, so they can take more of the rare rows.
    per_class = rows_per_class(assessment.metric_name in ("balanced-error", "auc"))
    sample = subset(assessment.truth, _ROWS, stratify=assessment.classes is not None, seed=seed, per_class=per_class)
    n_rows, truth = len(sample), assessment.truth[sample]
    n_shuffles = int(np.clip(2 * _ROWS // n_rows, *_SHUFFLES))
    # All the shuffles of a column go to the model at once.
    rows = np.tile(assessment.rows[sample], n_shuffles)
    parts = [(model, at) for model, own in assessment.parts if len(at := np.flatnonzero(np.isin(rows, own)))]
    copies, truths = dense(take(X, rows)), np.tile(truth, n_shuffles)
    rng = np.random.default_rng(seed)
    order = np.concatenate([rng.permutation(n_rows) for _ in range(n_shuffles)])
    error, unshuffled = assessment.metric.error, assessment.answers[sample]
    before, found = error(truth, unshuffled), {}
    # The jackknife: the rise is measured again without each block of rows, over all the shuffles together.
    remainders = _remainders(assessment, sample)
    befores = np.array([error(truth[kept], unshuffled[kept]) for kept in remainders])
    for position, name in names.items():
        shuffled = _with_column_reordered(copies, position, order)
        said = assess_parts("test", assessment.metric_name, parts, shuffled, truths, assessment.classes).answers
        rises = [error(truth, answers) - before for answers in np.split(said, n_shuffles)]
        afters = [error(truths[kept], said[kept]) for kept in np.tile(remainders, n_shuffles)]
        found[name] = np.mean(rises), np.std(rises, ddof=1), _margin(afters - befores, len(names))
    table = pd.DataFrame.from_dict(found, "index", columns=["importance", "spread", "margin"])
    return table.sort_values("importance", ascending=False, kind="stable")


def measured_columns(assessment: Assessment, X: Any) -> dict[int, str]:
    """The names by position of the columns that the model uses, or none if importance cannot be measured."""
    if not assessment.parts or X.ndim != 2:
        return {}
    kinds = getattr(assessment.parts[0][0].pipeline[0], "kinds_", None)
    if kinds and hasattr(X, "columns"):
        used = [name for name, kind in kinds.items() if kind in FEATURE_KINDS]
        names = dict(zip(match_names(used, X.columns.tolist()), used, strict=True))
    elif X.shape[1] > MAX_COLUMNS:
        return {}
    else:
        names = dict(enumerate(map(str, getattr(X, "columns", (f"column {j + 1}" for j in range(X.shape[1]))))))
    return names if len(names) <= MAX_COLUMNS else {}


def _remainders(assessment: Assessment, sample: np.ndarray) -> np.ndarray:
    """For each block of the sample, a mask of the other rows. A block holds whole groups, or some of each class."""
    truth, units = assessment.truth[sample], assessment.structure.units(assessment.rows[sample])
    places = truth.argsort(kind="stable").argsort() if units is None else np.unique(units, return_inverse=True)[1]
    masks = np.unique(places % _BLOCKS)[:, None] != places % _BLOCKS
    return masks[[len(np.unique(truth[kept])) > 1 for kept in masks]]  # The ROC area needs both classes.


def _margin(rises: np.ndarray, n_columns: int) -> float:
    """The jackknife's standard error √((n − 1) · variance), times Student's quantile under Bonferroni's bound."""
    if (n := len(rises)) < 2:
        return np.inf
    return float(np.sqrt((n - 1) * rises.var()) * stdtrit(n - 1, 1 - _FALSE_ALARMS / n_columns))


def _with_column_reordered(X: Any, position: int, order: np.ndarray) -> Any:
    shuffled = X.copy()
    if hasattr(X, "iloc"):
        shuffled.isetitem(position, X.iloc[order, position].array)
    else:
        shuffled[:, position] = X[order, position]
    return shuffled
