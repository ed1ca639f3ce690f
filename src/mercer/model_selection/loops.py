"""Validation loops: scikit-learn's functions, with the work shared between their fits.

Each takes the arguments of scikit-learn's function of the same name, and gives its results. ``n_jobs`` is every core by
default, and ``pre_dispatch`` has no effect. ``client``, ``checkpoint`` and ``progress`` are as for a search.
"""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import model_selection as theirs
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import learning_curve as their_learning_curve
from sklearn.utils import check_random_state
from sklearn.utils.validation import indexable

from mercer._contract.checking import take_rows
from mercer._contract.gate import plain
from mercer._contract.private import (
    _insert_error_scores,
    _num_samples,
    _translate_train_sizes,
    _warn_or_raise_about_fit_failures,
    checked_like,
)
from mercer._parts import Progress
from mercer.model_selection.job import Job, PredictionJob
from mercer.model_selection.metadata import route
from mercer.model_selection.running import RUN_PARAMETERS, Run
from mercer.model_selection.splitting import Resplitter, Split, splits_of

_TRAIN_SIZES = np.linspace(0.1, 1.0, 5)


class _Loop:
    """What every loop makes of its ``arguments``."""

    def __init__(self, name: str, arguments: dict[str, Any], scorer: Any) -> None:
        self.arguments, self.estimator, self.scorer = arguments, arguments["estimator"], scorer
        self.X, self.y = indexable(plain(arguments["X"]), plain(arguments["y"], "y"))
        self.splitter = theirs.check_cv(arguments["cv"], self.y, classifier=is_classifier(self.estimator))
        self.routed = route(name, self.estimator, self.splitter, scorer, arguments["groups"], arguments["params"])

    def splits(self) -> Iterator[Split]:
        return splits_of(self.splitter, self.X, self.y, self.routed.split)

    def records(
        self, splits: Iterable[Any], repeats: int = 1, candidates: Any = ({},), kind: type[Job] = Job, **options: Any
    ) -> Iterator[list[dict[str, Any]]]:
        """Each split's record for each candidate. There are ``repeats`` splits for each of the splitter's."""
        asked = self.arguments
        is_watched = asked["progress"] or asked["verbose"] > 1
        n_splits = (
            repeats * self.splitter.get_n_splits(self.X, self.y, self.routed.split.get("groups")) if is_watched else 0
        )
        run = Run(n_splits, *(asked[name] for name in ("n_jobs", "client", "checkpoint", "progress", "verbose")))
        options = {
            "error_score": asked.get("error_score", "raise"),
            "scores_training": False,
            "predicts_lone_class": False,
        } | options
        job = kind(
            self.estimator, candidates, self.X, self.y, [], self.scorer, self.routed.fit, self.routed.score, **options
        )
        return run.in_rounds(job, splits)

    def table(self, splits: Iterable[Any], **options: Any) -> list[dict[str, Any]]:
        """All the records, for each split in turn, with any failures reported."""
        records = list(itertools.chain.from_iterable(self.records(splits, **options)))
        if not records:
            raise ValueError("No fits were performed. Was the CV iterator empty? Were there no values to try?")
        _warn_or_raise_about_fit_failures(records, self.arguments["error_score"])
        _insert_error_scores(records, self.arguments["error_score"])
        return records

    def mean_scores(self, orders: Iterable[np.ndarray], n_orders: int) -> np.ndarray:
        """The mean score for each ``y[order]``, on splits of its own. Given an ``error_score``, NaN if it has none."""
        resplitter, n_folds = Resplitter(self.splitter), []

        def splits() -> Iterator[tuple[Any, ...]]:
            for order in orders:
                shuffled = take_rows(self.y, order)
                try:
                    own = resplitter.splits(self.X, shuffled, self.routed.split)
                except ValueError:
                    if self.arguments.get("error_score", "raise") == "raise":
                        raise
                    own = []
                n_folds.append(len(own))
                yield from ((*split, shuffled) for split in own)

        scores = np.fromiter((record["test_scores"] for (record,) in self.records(splits(), n_orders)), float)
        return np.array([own.mean() if len(own) else np.nan for own in np.split(scores, np.cumsum(n_folds)[:-1])])


def _column(records: list[dict[str, Any]], key: str) -> np.ndarray:
    return np.array([record[key] for record in records])


@checked_like(theirs.cross_validate, RUN_PARAMETERS)
def cross_validate(
    estimator: Any, X: Any, y: Any = None, *, groups: Any = None, scoring: Any = None, cv: Any = None,
    n_jobs: int | None = None, verbose: int = 0, params: Any = None, pre_dispatch: Any = "2*n_jobs",
    return_train_score: bool = False, return_estimator: bool = False, return_indices: bool = False,
    error_score: Any = np.nan, client: Any = None, checkpoint: Any = None, progress: Progress | None = None,
) -> dict[str, Any]:  # fmt: skip
    """Scores and times on each split. With ``return_estimator``, each model has a plain fit."""
    loop = _Loop("cross_validate", dict(locals()), check_scoring(estimator, scoring, raise_exc=error_score == "raise"))
    splits = list(loop.splits()) if return_indices else loop.splits()
    records = loop.table(splits, scores_training=return_train_score, keeps_models=return_estimator)
    results: dict[str, Any] = {key: _column(records, key) for key in ("fit_time", "score_time")}
    if return_estimator:
        results["estimator"] = [record["estimator"] for record in records]
    if return_indices:
        results["indices"] = dict(zip(("train", "test"), zip(*splits, strict=True), strict=True))
    names = records[0]["test_scores"] if isinstance(records[0]["test_scores"], dict) else [None]
    for name, part in itertools.product(names, ("test", "train")[: 1 + return_train_score]):
        scores = [record[f"{part}_scores"] for record in records]
        results[f"{part}_{name or 'score'}"] = np.array(scores) if name is None else _column(scores, name)
    return results


@checked_like(theirs.cross_val_score, RUN_PARAMETERS)
def cross_val_score(
    estimator: Any, X: Any, y: Any = None, *, groups: Any = None, scoring: Any = None, cv: Any = None,
    n_jobs: int | None = None, verbose: int = 0, params: Any = None, pre_dispatch: Any = "2*n_jobs",
    error_score: Any = np.nan, client: Any = None, checkpoint: Any = None, progress: Progress | None = None,
) -> np.ndarray:  # fmt: skip
    """The score on each split. If the estimator is a search, this is nested cross-validation."""
    arguments = dict(locals(), pre_dispatch="all", scoring={"score": check_scoring(estimator, scoring)})
    return cross_validate(**arguments)["test_score"]


@checked_like(theirs.cross_val_predict, RUN_PARAMETERS)
def cross_val_predict(
    estimator: Any, X: Any, y: Any = None, *, groups: Any = None, cv: Any = None, n_jobs: int | None = None,
    verbose: int = 0, params: Any = None, pre_dispatch: Any = "2*n_jobs", method: str = "predict",
    client: Any = None, checkpoint: Any = None, progress: Progress | None = None,
) -> Any:  # fmt: skip
    """For each row, what ``method`` gives for the model that was fitted without its fold."""
    loop, tested = _Loop("cross_val_predict", dict(locals()), None), []
    counts = np.zeros(_num_samples(loop.X), np.intp)

    def partition() -> Iterator[Split]:
        for train, test in loop.splits():
            np.add.at(counts, test, 1)
            if counts[test].max(initial=0) > 1:
                break
            tested.append(test)
            yield train, test
        if (counts != 1).any():
            raise ValueError("cross_val_predict only works for partitions: each row must be held out exactly once.")

    loop.scorer, splits = method, partition()
    if method != "predict" and y is not None:  # the classes are numbered, so that a fold's columns can be placed
        splits, labels = iter(list(splits)), np.asarray(loop.y)
        loop.y = np.apply_along_axis(lambda column: np.unique(column, return_inverse=True)[1], 0, labels)
    parts = [record["answers"] for (record,) in loop.records(splits, kind=PredictionJob)]
    order = np.argsort(np.concatenate(tested))
    if method != "predict" and isinstance(parts[0], list):  # one array for each output
        return [np.concatenate(own)[order] for own in zip(*parts, strict=True)]
    return (sp.vstack(parts, format=parts[0].format) if sp.issparse(parts[0]) else np.concatenate(parts))[order]


@checked_like(theirs.validation_curve, RUN_PARAMETERS)
def validation_curve(
    estimator: Any, X: Any, y: Any, *, param_name: str, param_range: Any, groups: Any = None, cv: Any = None,
    scoring: Any = None, n_jobs: int | None = None, pre_dispatch: Any = "all", verbose: int = 0,
    error_score: Any = np.nan, params: Any = None, client: Any = None, checkpoint: Any = None,
    progress: Progress | None = None,
) -> tuple[np.ndarray, ...]:  # fmt: skip
    """The training and the test scores, with a row for each value of the parameter and a column for each split."""
    loop = _Loop("validation_curve", dict(locals()), check_scoring(estimator, scoring))
    candidates = [{param_name: value} for value in param_range]
    rows = list(loop.records(loop.splits(), candidates=candidates, scores_training=True))
    return tuple(np.array([_column(own, key) for own in rows]).T for key in ("train_scores", "test_scores"))


@checked_like(their_learning_curve, RUN_PARAMETERS)
def learning_curve(
    estimator: Any, X: Any, y: Any, *, groups: Any = None, train_sizes: Any = _TRAIN_SIZES, cv: Any = None,
    scoring: Any = None, exploit_incremental_learning: bool = False, n_jobs: int | None = None,
    pre_dispatch: Any = "all", verbose: int = 0, shuffle: bool = False, random_state: Any = None,
    error_score: Any = np.nan, return_times: bool = False, params: Any = None, client: Any = None,
    checkpoint: Any = None, progress: Progress | None = None,
) -> tuple[np.ndarray, ...]:  # fmt: skip
    """The numbers of training rows, and the training and test scores for each number and split."""
    arguments = dict(locals())
    if exploit_incremental_learning:  # none of Mercer's models learns by ``partial_fit``
        if any(arguments.pop(name) is not None for name in RUN_PARAMETERS):
            raise ValueError("exploit_incremental_learning takes no client, checkpoint or progress.")
        return their_learning_curve(**arguments)
    loop = _Loop("learning_curve", arguments, check_scoring(estimator, scoring))
    splits, rng = list(loop.splits()), check_random_state(random_state)
    sizes = _translate_train_sizes(train_sizes, len(splits[0][0]))
    if verbose:
        print(f"[learning_curve] Training set sizes: {sizes}")
    orders = ((rng.permutation(train) if shuffle else train, test) for train, test in splits)
    parts = ((train[:size], test) for train, test in orders for size in sizes)
    records = loop.table(parts, repeats=len(sizes), scores_training=True)
    keys = ("train_scores", "test_scores", "fit_time", "score_time")[: 4 if return_times else 2]
    return sizes, *(_column(records, key).reshape(-1, len(sizes)).T for key in keys)


@checked_like(theirs.permutation_test_score, RUN_PARAMETERS)
def permutation_test_score(
    estimator: Any, X: Any, y: Any, *, groups: Any = None, cv: Any = None, n_permutations: int = 100,
    n_jobs: int | None = None, random_state: Any = 0, verbose: int = 0, scoring: Any = None, params: Any = None,
    client: Any = None, checkpoint: Any = None, progress: Progress | None = None,
) -> tuple[float, np.ndarray, float]:  # fmt: skip
    """The mean score, the same for each shuffle of ``y``, and the p-value. With ``groups``, ``y`` moves within each."""
    loop = _Loop("permutation_test_score", dict(locals()), check_scoring(estimator, scoring))
    rng, blocks = check_random_state(random_state), [np.arange(_num_samples(loop.y))]
    if groups is not None:
        groups = np.asarray(indexable(loop.X, groups)[1])
        blocks = [np.flatnonzero(groups == group) for group in np.unique(groups)]

    def orders() -> Iterator[np.ndarray]:
        order = np.arange(_num_samples(loop.y))
        for number in range(1 + n_permutations):
            for block in blocks if number else ():
                order[block] = rng.permutation(block)
            yield order

    means = loop.mean_scores(orders(), 1 + n_permutations)
    return means[0], means[1:], (np.sum(means[1:] >= means[0]) + 1.0) / (n_permutations + 1)


def reordered_scores(
    estimator: Any, X: Any, y: Any, orders: Iterable[np.ndarray], n_orders: int, *, groups: Any = None, cv: Any = None,
    scoring: Any = None, params: Any = None, error_score: Any = "raise", n_jobs: int | None = None, verbose: int = 0,
    client: Any = None, checkpoint: Any = None, progress: Progress | None = None,
) -> np.ndarray:  # fmt: skip
    """`permutation_test_score` for the caller's own orders: the mean score for each ``y[order]``."""
    return _Loop("reordered_scores", dict(locals()), check_scoring(estimator, scoring)).mean_scores(orders, n_orders)
