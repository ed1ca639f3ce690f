"""A search as the estimator of a loop: the inner folds of many outer ones are planned as one job."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import check_cv

from mercer._contract.checking import take_rows
from mercer.model_selection.job import Job, Records
from mercer.model_selection.planning import Candidates, answer_all
from mercer.model_selection.splitting import Resplitter
from mercer.paths import Answers, Folds, collect


def answer_nested(
    estimator: Any, candidates: Candidates, cv: Any, scorer: Any, batch: Sequence[int], folds: Folds
) -> list[Answers]:
    """For each outer split, the answers of the candidate that its own training rows choose."""
    outer = folds.only(batch)
    inner, owners = _inner_splits(check_cv(cv, folds.y, classifier=is_classifier(estimator)), outer)
    ys = outer.ys and [outer.ys[owner] for owner in owners]
    job, records = Job(estimator, candidates, folds.X, folds.y, inner, scorer, {}, {}, "raise", False, ys), Records()
    plan, reasons = job.plan()
    if plan is None or reasons:
        raise ValueError(next(iter(reasons.values())))
    # Any failure is raised, and leaves each search to a fit of its own, which deals with it.
    for leaf, result in zip(plan.leaves(), collect(plan, job.folds()), strict=True):
        records.update(job.score(leaf, result))
    scores = np.array([records[cell]["test_scores"] for cell in job.cells()]).reshape(len(candidates), -1)
    if not np.isfinite(scores).all():
        raise ValueError("A candidate has no score on some fold.")
    chosen = np.array([scores.compress(owners == owner, axis=1).mean(axis=1).argmax() for owner in range(len(batch))])
    found: dict[int, Answers] = {}
    for candidate in np.unique(chosen):
        choosers = np.flatnonzero(chosen == candidate).tolist()
        found.update(zip(choosers, answer_all(estimator, [candidates[candidate]], outer.only(choosers)), strict=True))
    return [found[owner] for owner in range(len(batch))]


def _inner_splits(splitter: Any, outer: Folds) -> tuple[list[Any], np.ndarray]:
    """The splits of each outer split's training rows, and the outer split that each belongs to."""
    splits, owners, resplitter = [], [], Resplitter(splitter)
    for owner, (train, _) in enumerate(outer.splits):
        resplitter.splitter = copy.deepcopy(splitter)  # a generator starts in the same state, as in a clone
        y = take_rows(outer.y_of(owner), train)
        params = {} if outer.groups is None else {"groups": outer.groups[train]}
        for known, unseen in resplitter.splits(take_rows(outer.X, train), y, params):
            splits.append((train[known], train[unseen]))
            owners.append(owner)
    return splits, np.array(owners)
