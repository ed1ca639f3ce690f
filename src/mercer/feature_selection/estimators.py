"""Recursive feature elimination, with scikit-learn's interface."""

import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import feature_selection, get_config
from sklearn.base import clone, is_classifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.validation import validate_data

from mercer._contract.arguments import keep_arguments, validate_arguments
from mercer._contract.gate import plain
from mercer._contract.private import constraints_of
from mercer._machine.memory import require_memory
from mercer._machine.threads import limit_threads
from mercer._parts import KeepsConnections, Progress
from mercer.feature_selection.elimination import EliminationJob, column_counts, eliminate, ranker_for
from mercer.model_selection.running import RUN_PARAMETERS, Run
from mercer.model_selection.splitting import splits_of


def _checked(selector: Any, X: Any, y: Any) -> tuple[Any, Any]:
    validate_arguments(selector)
    options = {"accept_sparse": "csr", "ensure_min_features": 2, "ensure_all_finite": False, "multi_output": True}
    return validate_data(selector, plain(X), plain(y, "y"), **options)


def _warn_if_too_many(name: str, wanted: int, n_features: int) -> None:
    if wanted > n_features:
        warnings.warn(f"Found {name}={wanted} > n_features={n_features}, so every column is kept.", stacklevel=3)


def _select(selector: Any, X: Any, y: Any, n_kept: int, params: dict[str, Any]) -> None:
    counts = column_counts(X.shape[1], n_kept, selector.step)
    ranker = ranker_for(selector.estimator, selector.importance_getter, X, y, np.arange(X.shape[0]), params)
    ranking = len(counts) - eliminate(ranker, counts, selector.verbose)
    selector.estimator_ = clone(selector.estimator)
    selector.estimator_.fit(X[:, np.flatnonzero(ranking == 1)], y, **params)
    selector.ranking_, selector.support_, selector.n_features_ = ranking, ranking == 1, (ranking == 1).sum()


class RFE(feature_selection.RFE):
    """Remove the least important columns, fit again, and repeat. A drop-in for scikit-learn's.

    With one of Mercer's SVMs, each fit starts from the one before. Any built-in kernel of one width will do: a column's
    importance is the fall in ‖w‖² without it, which for the linear kernel is its squared weight.
    """

    def fit(self, X: Any, y: Any, **fit_params: Any) -> Self:
        """Choose the columns, and fit the estimator on them."""
        if get_config()["enable_metadata_routing"]:
            fit_params = dict(process_routing(self, "fit", **fit_params).estimator.fit)
        X, y = _checked(self, X, y)
        wanted = X.shape[1] // 2 if self.n_features_to_select is None else self.n_features_to_select
        wanted = int(wanted if isinstance(wanted, Integral) else max(X.shape[1] * wanted, 1))
        _warn_if_too_many("n_features_to_select", wanted, X.shape[1])
        _select(self, X, y, wanted, fit_params)
        return self


class RFECV(KeepsConnections, feature_selection.RFECV):
    """`RFE`, down to the number of columns that cross-validation scores best. A drop-in for scikit-learn's.

    ``n_jobs`` is every core by default. ``client``, ``checkpoint`` and ``progress`` are as for a search, and a cell is
    one split's whole elimination.
    """

    _parameter_constraints = constraints_of(feature_selection.RFECV) | RUN_PARAMETERS

    def __init__(
        self, estimator: Any, *, step: float = 1, min_features_to_select: int = 1, cv: Any = None, scoring: Any = None,
        verbose: int = 0, n_jobs: int | None = None, importance_getter: Any = "auto", client: Any = None,
        checkpoint: Any = None, progress: Progress | None = None,
    ) -> None:  # fmt: skip
        keep_arguments(locals())

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        """Score each number of columns on every split, then choose that many on all the rows."""
        split_params, fit_params, score_params = self._routed(params)
        X, y = _checked(self, X, y)
        _warn_if_too_many("min_features_to_select", self.min_features_to_select, X.shape[1])
        classifies = is_classifier(self.estimator)
        counts = column_counts(X.shape[1], self.min_features_to_select, self.step)
        scorer = get_scorer(self.scoring or ("accuracy" if classifies else "r2"))
        splits = list(splits_of(check_cv(self.cv, y, classifier=classifies), X, y, split_params))
        require_memory(9 * len(splits) * len(counts) * X.shape[1], f"A ranking for each of {len(counts):,} steps")
        asked = {"counts": counts, "getter": self.importance_getter, "verbose": self.verbose}
        job = EliminationJob(self.estimator, [asked], X, y, splits, scorer, fit_params, score_params, "raise", False)
        found = Run(len(splits), self.n_jobs, self.client, self.checkpoint, self.progress).records(job)
        records = [found[cell] for cell in job.cells()]
        # From the fewest columns up, so that of equal scores the fewest win.
        scores, numbers = np.array([record["scores"][::-1] for record in records]), np.arange(len(counts))[::-1, None]
        with limit_threads(self.n_jobs):
            _select(self, X, y, counts[::-1][scores.sum(axis=0).argmax()], fit_params)
        rankings = [1 + np.maximum(numbers - record["last_fits"], 0) for record in records]
        by_split: dict[str, Any] = {
            "test_score": scores,
            "ranking": rankings,
            "support": [ranking == 1 for ranking in rankings],
        }
        self.cv_results_ = {
            "mean_test_score": scores.mean(axis=0),
            "std_test_score": scores.std(axis=0),
            **{f"split{split}_{name}": own for name, each in by_split.items() for split, own in enumerate(each)},
            "n_features": np.array(counts[::-1]),
        }
        return self

    def _routed(self, params: dict[str, Any]) -> tuple[dict[str, Any], ...]:
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **params)
            return dict(routed.splitter.split), dict(routed.estimator.fit), dict(routed.scorer.score)
        if others := sorted(params.keys() - {"groups"}):
            raise ValueError(f"Passing {others} to RFECV.fit is only supported if enable_metadata_routing=True.")
        return {"groups": params.get("groups")}, {}, {}
