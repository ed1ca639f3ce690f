"""How a ridge model, linear or kernel, chooses its penalty from predictions for held-out rows."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.metrics import check_scoring
from sklearn.model_selection import LeaveOneOut, check_cv

from mercer._contract.checking import take_rows
from mercer._contract.private import metric_parts
from mercer.paths import Answers, as_positions
from mercer.paths.scoring import score_answers


def check_left_out(alphas: np.ndarray, weights: np.ndarray) -> None:
    """Refuse what leave-one-out cannot answer."""
    if not alphas.all():
        raise ValueError("Leave-one-out needs alphas > 0. To try zero, give cv a splitter.")
    if np.count_nonzero(weights) < 2:
        raise ValueError("Leave-one-out needs at least 2 rows with weight; got 1 sample.")


class PenaltyChoice:
    """The parameters of scikit-learn's ``RidgeCV`` that concern the choice, and the attributes that record it."""

    cv: Any
    scoring: Any
    store_cv_results: bool
    alpha_per_target: bool

    def _splits(self, X: Any, y: np.ndarray, groups: Any, alphas: np.ndarray) -> Any:
        """The checked splits, or None for leave-one-out."""
        if self.cv is None or (isinstance(self.cv, LeaveOneOut) and alphas.all()):
            return None
        for name in ("store_cv_results", "alpha_per_target"):
            if getattr(self, name):
                raise ValueError(f"cv!=None and {name}=True are incompatible")
        if not (splits := as_positions(check_cv(self.cv).split(X, y, groups), len(y))):
            raise ValueError("cv gave no splits.")
        if not all(len(test) for _, test in splits):
            raise ValueError("cv gave a split with no rows to test on.")
        return splits

    def _choose(self, alphas: np.ndarray, scores: np.ndarray) -> None:
        """``scores`` has a row for each penalty, and perhaps a column for each target."""
        if np.isnan(scores).all(axis=0).any():
            raise ValueError("Every penalty scored NaN, so none can be chosen. Check the scorer and the splits.")
        self.alpha_, self.best_score_ = alphas[np.nanargmax(scores, axis=0)], np.nanmax(scores, axis=0)

    def _choose_by_errors(self, alphas: np.ndarray, errors: np.ndarray) -> None:
        self._choose(alphas, -errors if self.alpha_per_target and errors.shape[1] > 1 else -errors.mean(axis=1))

    def _choose_by_rows(
        self, alphas: np.ndarray, left_out: np.ndarray, Y: np.ndarray, flat: bool, weights: Any
    ) -> None:
        """``left_out`` has each row's prediction from the others, in the shape (n_rows, n_targets, n_alphas)."""
        if self.scoring is None:
            results = np.square(Y[:, :, None] - left_out) * (1 if weights is None else weights[:, None, None])
            self._choose_by_errors(alphas, results.mean(axis=0).T)
        else:
            results, separately = left_out, self.alpha_per_target and Y.shape[1] > 1
            columns = list(range(Y.shape[1])) if separately or flat else [slice(None)]
            answers = [(Answers(left_out.transpose(2, 0, 1)[..., j]), Y[:, j]) for j in columns]
            scorer = check_scoring(scoring=self.scoring)
            params = _weight_params(scorer, weights)
            scores = np.transpose([score_answers(scorer, self, *pair, params) for pair in answers])
            self._choose(alphas, scores if separately else scores[:, 0])
        if self.store_cv_results:
            self.cv_results_ = results[:, 0] if flat else results

    def _judge(
        self, ridge: Any, X: Any, y: np.ndarray, weights: Any, splits: Any, alphas: np.ndarray
    ) -> Callable[[int, Answers], Any]:
        """What scores the answers of ``ridge`` on one split. It gives None if the held-out rows have no weight."""
        scoring = self.scoring or ("r2" if min(len(test) for _, test in splits) > 1 else "neg_mean_squared_error")
        scorer = check_scoring(scoring=scoring)

        def judge(split: int, answers: Answers) -> Any:
            train, test = splits[split]
            params = _weight_params(scorer, take_rows(weights, test))
            if weights is not None and not weights[test].any():
                return None
            if metric_parts(scorer):
                return score_answers(scorer, ridge, answers, y[test, 0] if y.shape[1:] == (1,) else y[test], params)
            # A plain function may look inside the model, so it gets real ones.
            known, new = take_rows(X, train), take_rows(X, test)
            if ridge.__sklearn_tags__().input_tags.pairwise:
                known, new = known[:, train], new[:, train]
            models = (clone(ridge).set_params(alpha=alpha) for alpha in alphas)
            fits = (model.fit(known, y[train], take_rows(weights, train)) for model in models)
            return [scorer(fitted, new, y[test], **params) for fitted in fits]

        return judge

    def _choose_by_splits(self, alphas: np.ndarray, scores: list[Any]) -> None:
        self._choose(alphas, np.mean([own for own in scores if own] or [alphas * np.nan], axis=0))


def _weight_params(scorer: Any, weights: Any) -> dict[str, Any]:
    if weights is None:
        return {}
    parts = metric_parts(scorer)
    if "sample_weight" in inspect.signature(parts.metric if parts else scorer).parameters:
        return {"sample_weight": weights}
    warnings.warn("The scorer takes no sample_weight, so the scores are unweighted.", stacklevel=2)
    return {}
