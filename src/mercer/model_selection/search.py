"""Grid and random search: scikit-learn's interface over Mercer's paths."""

import functools
import time
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn import model_selection
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import indexable

from mercer._contract.arguments import keep_arguments, validate_arguments
from mercer._contract.gate import plain
from mercer._contract.private import (
    BaseSearchCV,
    SearchInternals,
    _insert_error_scores,
    _warn_or_raise_about_fit_failures,
    constraints_of,
    several_scorers,
)
from mercer._machine.threads import limit_threads
from mercer._parts import KeepsConnections, Progress
from mercer.kernels.sharing import remembering
from mercer.model_selection.job import Job
from mercer.model_selection.nesting import answer_nested
from mercer.model_selection.running import RUN_PARAMETERS, Run
from mercer.model_selection.splitting import splits_of
from mercer.paths import Step, each_batch, together


def tied_with_best(scores: np.ndarray, best: int) -> np.ndarray:
    """The positions whose score equals that at ``best``, up to the rounding of a mean."""
    return np.flatnonzero(np.isclose(scores, scores[best], rtol=1e-12, atol=0))


class _Search(KeepsConnections, SearchInternals, BaseSearchCV):
    takes_batches = True

    def _candidates(self) -> list[dict[str, Any]]:
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Score every candidate on every split, then refit the best on all rows."""
        if self._has_callbacks():  # they expect to see each fit
            return super().fit(X, y, **params)
        validate_arguments(self)
        scorer, metric = self._scorer_and_metric()
        X, y = indexable(plain(X), plain(y, "y"))
        routed = self._routed(X, params)
        splitter = model_selection.check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        splits = list(splits_of(splitter, X, y, routed.splitter.split))
        job = Job(
            clone(self.estimator),
            self._candidates(),
            X,
            y,
            splits,
            scorer,
            dict(routed.estimator.fit),
            dict(routed.scorer.score),
            self.error_score,
            self.return_train_score,
        )
        with remembering(X):
            self._search(job, scorer, metric)
        return self

    def _search(self, job: Job, scorer: Any, metric: str) -> None:
        records = self._run(job)
        self.n_splits_, self.multimetric_ = len(job.splits), isinstance(records[0]["test_scores"], dict)
        self.scorer_ = several_scorers(scorer) or scorer
        self.cv_results_ = self._results(job.candidates, records)
        if callable(self.scoring) and self.multimetric_:
            metric = self.refit
        if self.refit or not self.multimetric_:
            self._choose(metric, records)
        if self.refit:
            self._refit_best(job)

    def own_scorer(self) -> Any:
        """The scorer that chooses the best candidate, and that ``score`` runs."""
        scorer, metric = self._scorer_and_metric()
        return (several_scorers(scorer) or {}).get(metric, scorer)

    def plan_path(self, candidates: Sequence[dict[str, Any]], n_splits: int, batch: int = 1) -> Step | None:
        """Plan this search within each split of an outer loop. See ``mercer.paths``."""
        is_own_affair = self.client or self.checkpoint or self.progress or self.verbose or self._has_callbacks()
        draws_afresh = getattr(self, "random_state", 0) is None
        if list(candidates) != [{}] or is_own_affair or draws_afresh or not self.refit or callable(self.refit):
            return None
        try:
            validate_arguments(self)
            settings = self.estimator, clone(self)._candidates(), self.cv, self.own_scorer()
            # A job of one split shows whether the candidates can share work.
            probe = Job(settings[0], settings[1], [], None, [((), ())], settings[3], {}, {}, "raise", False)  # type: ignore[list-item]
            is_planned = not probe.plan()[1]
        except (TypeError, ValueError):
            return None  # a fit says what is wrong
        return (
            together(each_batch(functools.partial(answer_nested, *settings), n_splits, batch, [0]))
            if is_planned
            else None
        )

    def _run(self, job: Job) -> list[dict[str, Any]]:
        cells = job.cells()
        if not cells:
            raise ValueError("No fits were performed. Was the CV iterator empty? Were there no candidates?")
        if self.verbose:
            print(
                f"Fitting {len(job.splits)} folds for each of {len(job.candidates)} candidates, "
                f"totalling {len(cells)} fits"
            )
        found = Run(len(job.splits), self.n_jobs, self.client, self.checkpoint, self.progress, self.verbose).records(
            job
        )
        records = [found[cell] for cell in cells]
        _warn_or_raise_about_fit_failures(records, self.error_score)
        if callable(self.scoring):
            _insert_error_scores(records, self.error_score)
        return records

    def _choose(self, metric: str, records: list[dict[str, Any]]) -> None:
        self.best_index_ = self._best_index(metric)
        self.best_params_ = self.cv_results_["params"][self.best_index_]
        if callable(self.refit):
            return
        scores = self.cv_results_[f"mean_test_{metric}"]
        if np.isnan(scores).all():
            failures = [record["fit_error"].strip().splitlines()[-1] for record in records if record["fit_error"]]
            cause = failures[0] if failures else "the score is undefined there, as for a missing class or a single row."
            raise ValueError(f"No candidate can be chosen, since each has a fold without a score: {cause}")
        self.best_score_ = scores[self.best_index_]
        self.tied_indices_ = tied_with_best(scores, self.best_index_)

    def _refit_best(self, job: Job) -> None:
        best = job.estimator.set_params(**clone(self.best_params_, safe=False))
        start = time.perf_counter()
        with limit_threads(self.n_jobs):
            best.fit(*((job.X,) if job.y is None else (job.X, job.y)), **job.fit_params)
        self.best_estimator_, self.refit_time_ = best, time.perf_counter() - start
        if hasattr(best, "feature_names_in_"):
            self.feature_names_in_ = best.feature_names_in_


class GridSearchCV(_Search, model_selection.GridSearchCV):
    """Exhaustive cross-validated search. A drop-in for scikit-learn's, with the same arguments and results.

    An estimator that offers a path, alone or at the end of a ``Pipeline``, shares work between candidates and
    folds. Any other is refitted for each. Of candidates with exactly equal scores, the first wins.

    Parameters
    ----------
    n_jobs : int, optional
        Cores to use; by default all. Results do not depend on it. ``pre_dispatch`` has no effect.
    client : dask.distributed.Client or str, optional
        A cluster to search on, or its scheduler's address. The final fit runs here.
    checkpoint : path, optional
        A folder for finished work, from which the same search on the same data resumes.
    progress : callable, optional
        Called with the numbers of cells done and in all, possibly from another thread.

    Attributes
    ----------
    tied_indices_ : ndarray
        The candidates that scored as well as the best one, itself included.
    """

    _parameter_constraints = constraints_of(model_selection.GridSearchCV) | RUN_PARAMETERS

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        *,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: Any = "2*n_jobs",
        error_score: Any = np.nan,
        return_train_score: bool = False,
        client: Any = None,
        checkpoint: Any = None,
        progress: Progress | None = None,
    ) -> None:
        keep_arguments(locals())

    def _candidates(self) -> list[dict[str, Any]]:
        return list(model_selection.ParameterGrid(self.param_grid))


class RandomizedSearchCV(_Search, model_selection.RandomizedSearchCV):
    """Search over ``n_iter`` sampled candidates. A drop-in for scikit-learn's; otherwise as ``GridSearchCV``."""

    _parameter_constraints = constraints_of(model_selection.RandomizedSearchCV) | RUN_PARAMETERS

    def __init__(
        self,
        estimator: Any,
        param_distributions: Any,
        *,
        n_iter: int = 10,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: Any = "2*n_jobs",
        random_state: Any = None,
        error_score: Any = np.nan,
        return_train_score: bool = False,
        client: Any = None,
        checkpoint: Any = None,
        progress: Progress | None = None,
    ) -> None:
        keep_arguments(locals())

    def _candidates(self) -> list[dict[str, Any]]:
        return list(
            model_selection.ParameterSampler(self.param_distributions, self.n_iter, random_state=self.random_state)
        )
