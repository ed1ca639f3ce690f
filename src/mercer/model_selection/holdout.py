"""The rotating hold-out: an error estimate for a tuned model, from rows that took no part in the tuning."""

import itertools
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from mercer._contract.private import _num_samples
from mercer.model_selection.search import GridSearchCV, tied_with_best


class RotatingHoldout(NamedTuple):
    """One entry for each ordered pair of a tuning block and a test block."""

    mean_error: float
    errors: np.ndarray
    blocks: list[tuple[int, int]]  # tuning, test
    chosen: list[dict[str, Any]]
    tied: np.ndarray  # whether another candidate tuned as well as the chosen one, which is the first


def rotating_holdout(
    estimator: Any, param_grid: Any, X: Any, y: Any, n_blocks: int = 8, *, n_jobs: int | None = None
) -> RotatingHoldout:
    """Cut the rows into contiguous blocks. For each ordered pair, fit on the other blocks, choose a candidate
    on the first, and test its fit on those same other blocks on the second.

    The error is the share of mistakes for a classifier, and otherwise the mean squared error.
    """
    n_samples = _num_samples(X)
    if not 3 <= n_blocks <= n_samples:
        raise ValueError(f"n_blocks must be between 3 and the number of rows, {n_samples}; got {n_blocks}.")
    block = np.arange(n_samples) * n_blocks // n_samples
    pairs = [(first, second) for first, second in itertools.permutations(range(n_blocks), 2)]
    splits = [(np.flatnonzero(~np.isin(block, pair)), np.flatnonzero(block == pair[0])) for pair in pairs]
    scoring, perfect = ("accuracy", 1) if is_classifier(estimator) else ("neg_mean_squared_error", 0)
    search = GridSearchCV(
        estimator, param_grid, scoring=scoring, cv=splits, refit=False, n_jobs=n_jobs, error_score="raise"
    )
    results = search.fit(X, y).cv_results_
    # A pair and its reverse train on the same rows, so each one's tuning scores are the other's test scores.
    scores = {pair: results[f"split{number}_test_score"] for number, pair in enumerate(pairs)}
    best = [tied_with_best(scores[pair], scores[pair].argmax()) for pair in pairs]
    errors = np.array([perfect - scores[pair[::-1]][tie[0]] for pair, tie in zip(pairs, best, strict=True)])
    chosen = [results["params"][tie[0]] for tie in best]
    return RotatingHoldout(float(errors.mean()), errors, pairs, chosen, np.array([len(tie) > 1 for tie in best]))
