import pickle

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
import sklearn.linear_model
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneOut,
    ParameterGrid,
    ShuffleSplit,
    TimeSeriesSplit,
)

from mercer.linear_model import TSVD, Landweber, Ridge, RidgeClassifier, RidgeCV, TSVDClassifier
from mercer.model_selection import rotating_holdout
from mercer.paths import Folds, run_plan

ALPHAS = np.logspace(-3, 3, 7)


def problem(n, d, seed=0, targets=()):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, d)) + 3
    weights = random.integers(0, 4, n) + (np.arange(n) % 3 == 0) * 0.5
    return X, X @ random.normal(size=(d, *targets)) + 3 * random.normal(size=(n, *targets)), weights


def assert_path_equals_refits(model, grid, folds, atol=1e-8):
    candidates, outcomes = list(ParameterGrid(grid)), []
    plan = pickle.loads(pickle.dumps(model.plan_path(candidates, len(folds.splits))))
    run_plan(
        plan, folds, lambda leaf, found: outcomes.extend((cell, found.at(at)) for at, cell in enumerate(leaf.cells))
    )
    assert len(dict(outcomes)) == len(candidates) * len(folds.splits)
    for (candidate, split), (prediction, decision, _, classes) in outcomes:
        train, test = folds.splits[split]
        weights = None if folds.sample_weight is None else folds.sample_weight[train]
        plain = clone(model).set_params(**candidates[candidate]).fit(folds.X[train], folds.y[train], weights)
        assert_allclose(prediction, plain.predict(folds.X[test]), atol=atol)
        if classes is not None:
            assert_array_equal(classes, plain.classes_)
            assert_allclose(decision, plain.decision_function(folds.X[test]), atol=atol)


@pytest.mark.parametrize("shape", [(45, 5), (20, 18), (15, 40)])
@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (Ridge(), {"alpha": [0, 0.01, 0.1, 1, 10], "fit_intercept": [True, False]}),
        (TSVD(), {"rank": [1, 3, None]}),
        (Landweber(), {"n_iter": [1, 50], "step": [None, 1e-4]}),
        (RidgeClassifier(), {"alpha": [0.1, 5], "class_weight": [None, "balanced", {0: 3}]}),
        (TSVDClassifier(), {"rank": [2, 4]}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_path_equals_plain_refits(shape, model, grid):
    X, y, weights = problem(*shape)
    if hasattr(model, "class_weight"):
        y = np.r_[2, 2, np.arange(len(X) - 2) % 2]  # one class is missing from the first training set
    assert_path_equals_refits(model, grid, Folds(X, y, weights, list(KFold(3).split(X))))
    repeated = [(np.r_[:12, :3], np.r_[10:15])]
    splits = [*ShuffleSplit(1, random_state=0).split(X), *TimeSeriesSplit(2).split(X), *repeated]
    assert_path_equals_refits(model, grid, Folds(X, y, None, splits))


@pytest.mark.parametrize("shape", [(45, 5), (15, 40)])
def test_an_outlier_in_one_fold_does_not_spoil_the_others(shape):
    X, y, _ = problem(*shape, targets=(2,))
    X[0] *= 1e7
    assert_path_equals_refits(Ridge(), {"alpha": ALPHAS}, Folds(X, y, None, list(KFold(3).split(X))), 1e-6)


@pytest.mark.parametrize("iterate_from", [10, 1000])
@pytest.mark.parametrize("shape", [(300, 40), (40, 300)])
def test_a_sparse_path(shape, iterate_from, monkeypatch):
    monkeypatch.setattr("mercer.linear_model.problem._ITERATE_FROM", iterate_from)
    X = sp.random_array(shape, density=0.02, rng=0, format="csr")
    _, y, weights = problem(*shape)
    assert_path_equals_refits(Ridge(), {"alpha": [0.1, 1]}, Folds(X, y, weights, list(KFold(3).split(y))))


def test_an_invalid_candidate_asks_for_plain_refits():
    assert Ridge().plan_path([{"alpha": 1}, {"alpha": -1}], 2) is None
    assert TSVD().plan_path([{"depth": 1}], 2) is None


@given(st.integers(4, 14), st.integers(1, 20), st.booleans(), st.integers(0, 99))
def test_leave_one_out_equals_leaving_each_out(n, d, fit_intercept, seed):
    X, y, weights = problem(n, d, seed)
    X[:, 0] = np.arange(n) == 0  # a row of leverage one
    alphas = [1e-11, 0.5]
    model = RidgeCV(alphas, fit_intercept=fit_intercept, scoring="r2", store_cv_results=True).fit(X, y, weights)
    for train, test in LeaveOneOut().split(X):
        plain = [Ridge(a, fit_intercept=fit_intercept).fit(X[train], y[train], weights[train]) for a in alphas]
        assert_allclose(model.cv_results_[test[0]], [fit.predict(X[test])[0] for fit in plain], rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("alphas", [[0.01, 30, 1e7], [1e-11, 1]], ids=["resolved", "too small for a repeated row"])
def test_leave_one_out_on_many_wide_rows(fit_intercept, alphas):
    X, y, weights = problem(130, 300, targets=(2,))
    X[1] = X[0]
    model = RidgeCV(alphas, fit_intercept=fit_intercept, scoring="r2", store_cv_results=True).fit(X, y, weights)
    for row in (0, 2, 50, 129, int(weights.argmin())):
        rest = [np.delete(array, row, axis=0) for array in (X, y, weights)]
        plain = [Ridge(a, fit_intercept=fit_intercept).fit(*rest).predict(X[[row]])[0] for a in alphas]
        assert_allclose(model.cv_results_[row].T, plain, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("shape", [(60, 8), (20, 50)])
@pytest.mark.parametrize("targets", [(), (1,), (3,)])
@pytest.mark.parametrize(
    "options",
    [
        {"store_cv_results": True},
        {"alpha_per_target": True},
        {"alpha_per_target": True, "scoring": "neg_mean_absolute_error", "store_cv_results": True},
        {"scoring": "r2"},
        {"cv": 3},
        {"cv": 2, "scoring": "neg_mean_squared_error"},
        {"cv": 2, "scoring": "neg_mean_absolute_error", "fit_intercept": False},
        {"cv": 2, "scoring": lambda model, X, y, sample_weight=None: -abs(abs(model.coef_).sum() - 1)},
    ],
)
def test_agrees_with_scikit_learn(shape, targets, options):
    X, y, weights = problem(*shape, targets=targets)
    if y[0].size == 1:  # where scikit-learn fails or changes shapes
        options = {**options, "alpha_per_target": False}
    # Before 1.7, scikit-learn leaves the weights out of the folds' scores.
    weights = None if "cv" in options and sklearn.__version__.startswith("1.6.") else weights + 1
    ours = RidgeCV(ALPHAS, **options).fit(X, y, weights)
    theirs = sklearn.linear_model.RidgeCV(ALPHAS, **options).fit(X, y, weights)
    for name in vars(theirs):
        if name.endswith("_"):
            assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name)), name
            assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-6, err_msg=name)


def test_any_splitter():
    X, y, _ = problem(30, 4)
    assert RidgeCV(ALPHAS, cv=LeaveOneOut().split(X)).fit(X, y).best_score_ == pytest.approx(
        RidgeCV(ALPHAS).fit(X, y).best_score_
    )
    groups = np.arange(30) % 4
    listed = RidgeCV(ALPHAS, cv=list(GroupKFold(4).split(X, y, groups))).fit(X, y)
    assert RidgeCV(ALPHAS, cv=GroupKFold(4)).fit(X, y, groups=groups).best_score_ == listed.best_score_


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (RidgeCV([0, 1]), "alphas > 0"),
        (RidgeCV([]), "one or more"),
        (RidgeCV([np.nan], cv=2), "finite"),
        (RidgeCV(cv=2, alpha_per_target=True), "incompatible"),
        (Ridge([1, 2]), "2 penalties for 1 targets"),
    ],
)
def test_bad_settings_name_their_cause(model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(*problem(10, 2)[:2])


def test_the_expressions_experiment(data, reference):
    faces, expected = scipy.io.loadmat(data / "classic/face_emotion_data.mat"), reference["face_emotion"]
    X, y = faces["X"], faces["y"].ravel()
    longer = np.c_[X, X @ np.random.default_rng(0).standard_normal((9, 3))]
    for name, mistakes, model, grid in (
        ("tsvd", 100, TSVDClassifier(fit_intercept=False), {"rank": range(1, 10)}),
        ("ridge", 43, RidgeClassifier(fit_intercept=False), {"alpha": [0, 0.5, 1, 2, 4, 8, 16]}),
    ):
        result = rotating_holdout(model, grid, X, y)
        assert result.mean_error * 896 == pytest.approx(mistakes)
        assert result.tied.sum() == expected[f"{name}_tie_first"]["splits_with_a_tie"]
        assert rotating_holdout(model, grid, longer, y).mean_error == pytest.approx(expected["part_c"]["seed0"][name])
