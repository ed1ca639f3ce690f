"""Each loop against scikit-learn's, which refits Mercer's estimator for every cell."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection as theirs
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_classification
from sklearn.feature_selection import SelectFdr
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from mercer import model_selection as ours
from mercer.linear_model import Ridge, RidgeClassifier
from mercer.model_selection import GridSearchCV, RandomizedSearchCV, sharing
from mercer.model_selection.scalers import scale_folds
from mercer.model_selection.splitting import Resplitter
from mercer.svm import SVC, SVR, NuSVC, answering

X, Y3 = make_classification(72, 6, n_informative=4, n_redundant=0, n_classes=3, random_state=0)
X, Y, VALUES = X * [1, 2, 0.5, 1, 3, 1] + 1, Y3 % 2, np.sin(X[:, 0]) + X[:, 1]
WEIGHTS, GROUPS = np.random.default_rng(0).integers(0, 4, 72).astype(float), np.arange(72) % 6
TIGHT = {"tol": 1e-9}
GRID = {"C": [0.3, 3, 30], "gamma": ["scale", 0.02]}


def scaled(model, scaler=StandardScaler):
    return make_pipeline(scaler(), model)


MODELS = {
    "scale": (SVC(**TIGHT), Y),
    "three classes": (SVC(C=5, gamma=0.1, **TIGHT), np.array(["b", "c", "a"])[Y3]),
    "no free vector": (SVC(C=1e-3, gamma=0.1, **TIGHT), np.arange(72) % 2),
    "balanced": (SVC(gamma=0.1, class_weight="balanced", **TIGHT), Y),
    "class weights": (SVC(kernel="laplacian", class_weight={0: 2, 1: 1}, **TIGHT), Y),
    "polynomial": (SVC(kernel="poly", coef0=1, **TIGHT), Y),
    "linear": (SVC(kernel="linear", C=0.5, **TIGHT), Y3),
    "nu": (NuSVC(nu=0.4, gamma=0.1, **TIGHT), Y),
    "regression": (SVR(gamma=0.01, epsilon=0.4, C=20, **TIGHT), VALUES),
    "scaled regression": (scaled(SVR(**TIGHT), MinMaxScaler), VALUES),
    "scaled": (scaled(SVC(**TIGHT)), Y3),
    "columns that vary": (make_pipeline(SelectFdr(alpha=0.99), SVC(**TIGHT)), Y3),
    "ridge": (Ridge(), VALUES),
    "ridge of two targets": (scaled(Ridge()), np.c_[VALUES, X[:, 2] ** 2]),
    "scaled ridge": (scaled(RidgeClassifier(), MaxAbsScaler), Y3),
    "one against the rest": (OneVsRestClassifier(SVC(**TIGHT)), Y3),
    "one against the other": (scaled(OneVsRestClassifier(SVC(**TIGHT))), Y),
    "several labels": (OneVsRestClassifier(scaled(SVC(**TIGHT))), np.c_[Y, Y3 > 0]),
    "several outputs": (MultiOutputRegressor(SVR(**TIGHT)), np.c_[VALUES, X[:, 2]]),
    "transformed target": (TransformedTargetRegressor(SVR(**TIGHT), transformer=StandardScaler()), VALUES),
}
SEARCHES = {
    "search": (GridSearchCV(SVC(**TIGHT), GRID, cv=3), Y3),
    "by its own scorer": (GridSearchCV(SVC(**TIGHT), GRID, cv=2, scoring=["f1", "roc_auc"], refit="roc_auc"), Y),
    "scaled search": (scaled(RandomizedSearchCV(SVC(**TIGHT), GRID, n_iter=3, random_state=0, cv=2)), Y),
    "search of a pipeline": (GridSearchCV(scaled(Ridge()), {"ridge__alpha": [1, 30]}, cv=2), VALUES),
}


def both(loop, model, X, y, **options):
    with sharing() as report:
        found = getattr(ours, loop)(model, X, y, **options)
    assert report.shared and not report.refitted, str(report)
    return found, getattr(theirs, loop)(model, X, y, **options)


@pytest.mark.parametrize("cv", [4, theirs.LeaveOneOut()], ids=["four", "leave one out"])
@pytest.mark.parametrize("name", MODELS)
def test_predictions_are_those_of_refits(name, cv):
    model, y = MODELS[name]
    method = "decision_function" if hasattr(model, "decision_function") else "predict"
    assert_allclose(*both("cross_val_predict", model, X, y, cv=cv, method=method), atol=1e-6)


@pytest.mark.filterwarnings("ignore:No features were selected")
@pytest.mark.parametrize("name", sorted((MODELS | SEARCHES).keys() - {"columns that vary", "no free vector"}))
def test_permutations_are_scikit_learns(name):
    model, y = (MODELS | SEARCHES)[name]
    found, expected = both("permutation_test_score", model, X, y, cv=3, n_permutations=3, random_state=5)
    for own, other in zip(found, expected, strict=True):
        assert_allclose(own, other, atol=1e-6)


@pytest.mark.parametrize("name", SEARCHES)
def test_nested_scores_are_those_of_whole_searches(name):
    model, y = SEARCHES[name]
    found, expected = both("cross_validate", model, X, y, cv=3, return_train_score=True)
    assert list(found) == list(expected)
    assert_allclose(*([own[key] for key in ("test_score", "train_score")] for own in (found, expected)), atol=1e-6)


def test_groups_reach_both_levels_and_hold_the_permutations():
    search = GridSearchCV(SVC(**TIGHT), GRID, cv=theirs.GroupKFold(2))
    options = {"cv": theirs.GroupKFold(3), "groups": GROUPS, "params": {"groups": GROUPS}, "n_permutations": 2}
    found, expected = both("permutation_test_score", search, pd.DataFrame(X), pd.Series(Y), **options)
    assert_allclose(found[1], expected[1])


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, pd.DataFrame])
def test_curves_with_weights(form):
    options = {"params": {"sample_weight": WEIGHTS}, "scoring": "roc_auc", "cv": 3}
    curves = both("validation_curve", SVC(**TIGHT), form(X), Y, param_name="C", param_range=[9, 0.1, 9], **options)
    assert_allclose(*curves)
    found, expected = both("learning_curve", SVC(**TIGHT), form(X), Y, train_sizes=[0.5, 1], **options)
    assert_allclose(found[1:], expected[1:])


def test_wide_rows_give_way_to_short_ones_with_their_products():
    wide = np.random.default_rng(0).normal(size=(72, 400)) + Y[:, None] * 0.2
    wide[1], wide[2] = wide[0], wide[2] * 3
    for tol in (1e-6, 1e-9):  # the second leaves no slack
        model = scaled(SVC(kernel="linear", tol=tol))
        assert_allclose(*both("cross_val_predict", model, wide, Y, method="decision_function"), atol=20 * tol)


def test_probabilities_through_a_wrapper():
    model = OneVsRestClassifier(SVC(probability=True, **TIGHT))
    assert_allclose(*both("cross_val_predict", model, X, Y3, cv=2, method="predict_proba"), atol=1e-4)


def test_weights_go_to_the_steps_that_asked():
    with sklearn.config_context(enable_metadata_routing=True):
        svc = SVC(**TIGHT).set_fit_request(sample_weight="w").set_score_request(sample_weight=False)
        for request in ("w", False):
            model = make_pipeline(StandardScaler().set_fit_request(sample_weight=request), svc)
            assert_allclose(
                *both("cross_val_predict", model, X, Y, params={"w": WEIGHTS}, method="decision_function"), atol=1e-6
            )


def test_a_sampler_changes_only_the_training_rows():
    pipeline, samplers = (pytest.importorskip(f"imblearn.{name}") for name in ("pipeline", "over_sampling"))
    model = pipeline.make_pipeline(StandardScaler(), samplers.SMOTE(random_state=0), SVC(**TIGHT))
    assert_allclose(*both("cross_val_predict", model, X, Y, method="decision_function"), atol=1e-6)


def test_leaving_out_a_row_that_is_no_support_vector_needs_no_fit(monkeypatch):
    model, train, n_fits = SVC(C=10, gamma=0.05), answering.train, []
    monkeypatch.setattr(answering, "train", lambda *given: n_fits.append(given[2].n_fits) or train(*given))
    ours.cross_val_score(model, X, Y, cv=theirs.LeaveOneOut())
    assert sum(n_fits) == len(model.fit(X, Y).support_) < 50


def test_no_fit_sees_its_held_out_rows():
    fitted = []

    class Spy(TransformerMixin, BaseEstimator):
        def fit(self, X, y):
            fitted.append(len(X))
            return self

        def transform(self, X):
            return X

    ours.cross_val_score(GridSearchCV(make_pipeline(Spy(), SVC()), {"svc__C": [1, 2]}, cv=2), X, Y, cv=3)
    assert sorted(fitted) == [24] * 6 + [48] * 3
    # A wild held-out row, or its label, changes no answer for the rest of its fold.
    wild, flipped, options = X.copy(), Y.copy(), {"cv": theirs.KFold(24), "method": "decision_function"}
    wild[0], flipped[:3] = 1e3, 1 - Y[:3]
    for model in (SVC(**TIGHT), scaled(SVC(**TIGHT)), SVC(gamma=0.1, **TIGHT)):
        clean, dirty = (ours.cross_val_predict(model, *data, **options) for data in ((X, Y), (wild, flipped)))
        assert_allclose(clean[1:3], dirty[1:3], atol=1e-6)


@pytest.mark.filterwarnings("ignore:The kernel is not positive")
def test_no_local_optimum_is_handed_on():
    K, model = np.tanh(X @ X.T / 9 - 1), SVC(kernel="precomputed", C=10, **TIGHT)
    y, options = np.arange(72) % 2, {"cv": theirs.KFold(24), "method": "decision_function"}
    clean, flipped = (ours.cross_val_predict(model, K, labels, **options) for labels in (y, np.r_[1 - y[:3], y[3:]]))
    assert_allclose(clean[:3], flipped[:3], atol=1e-6)
    assert_allclose(*both("validation_curve", model, K, y, param_name="C", param_range=[0.1, 1, 10, 100]))


class Pessimist(GridSearchCV):
    def score(self, X, y):
        return -1.0


@pytest.mark.parametrize(
    ("loop", "model", "y", "params"),
    [
        (
            "cross_val_predict",
            TransformedTargetRegressor(GridSearchCV(SVR(**TIGHT), GRID)),
            VALUES,
            {"sample_weight": WEIGHTS},
        ),
        ("cross_val_predict", TransformedTargetRegressor(SVR(**TIGHT)), VALUES[:, None], None),
        ("cross_val_predict", MultiOutputRegressor(SVC(**TIGHT)), np.c_[2 * Y, Y3], None),
        ("cross_val_score", Pessimist(SVC(), GRID), Y, None),
    ],
)
def test_unusual_wrappings_are_as_refits(loop, model, y, params):
    found, expected = (getattr(m, loop)(model, X, y, cv=2, params=params) for m in (ours, theirs))
    assert_allclose(found, expected, atol=1e-6, strict=True)


def test_weights_of_another_length_are_refused():
    with pytest.raises(ValueError, match="sample_weight"):
        ours.cross_val_score(scaled(SVC()), X, Y, params={"svc__sample_weight": np.ones(144)})


def test_watching_changes_no_split():
    scores = []
    for progress in (None, lambda *_: None):
        np.random.seed(0)
        scores.append(ours.cross_val_score(SVC(), X, Y, cv=theirs.KFold(3, shuffle=True), progress=progress))
    assert_array_equal(*scores)


def test_a_fold_that_lacks_a_class_is_as_a_refit():
    order = np.argsort(Y3)
    with pytest.warns(Warning, match="fits failed"):
        found, expected = (m.learning_curve(SVC(**TIGHT), X[order], Y3[order], cv=2)[2] for m in (ours, theirs))
    assert np.isnan(found[0]).all()
    assert_allclose(found, expected)


def test_the_report_gives_each_reason():
    with sharing() as report:
        ours.cross_val_score(DecisionTreeClassifier(), X, Y, cv=2)
        ours.cross_val_score(SVC(), X, Y, cv=3)
        ours.cross_val_score(SVC(), X, Y, cv=4, scoring=lambda model, X, y: len(model.support_))
    assert report.shared == [(0, 0), (0, 1), (0, 2)]
    assert str(report).splitlines() == [
        "3 of 9 cells shared work.",
        "4 had a plain refit: the scorer asks for more than predictions, decision values or probabilities.",
        "2 had a plain refit: DecisionTreeClassifier is not one of Mercer's estimators that share work.",
    ]


def test_checkpoints_and_progress(tmp_path):
    def run(counts):
        options = {"checkpoint": tmp_path, "progress": lambda *count: counts.append(count)}
        scores = ours.permutation_test_score(SVC(), X, Y, n_permutations=499, **options)[1]
        return scores, ours.cross_val_predict(SVC(), X, np.array(["no", "yes"])[Y], checkpoint=tmp_path)

    first = run(counts := [])
    assert counts == sorted(counts) and (counts[0], counts[-1]) == ((0, 2500), (2500, 2500))
    with sharing() as report:
        again = run([])
    assert len(report.resumed) == 2505 and not report.shared
    for own, other in zip(first, again, strict=True):
        assert_array_equal(own, other, strict=True)


def test_a_cluster_gives_the_same_results():
    distributed = pytest.importorskip("distributed")
    model = GridSearchCV(scaled(SVC()), {"svc__C": [1, 10]}, cv=2)
    options = {"n_workers": 1, "threads_per_worker": 2, "processes": False, "dashboard_address": None}
    with distributed.Client(**options) as client, sharing() as report:
        there = ours.permutation_test_score(model, X, Y, n_permutations=4, client=client)[1]
    assert not report.refitted
    assert_array_equal(there, ours.permutation_test_score(model, X, Y, n_permutations=4)[1])


def test_memory_does_not_grow_with_the_permutations():
    def peak(n_permutations):
        tracemalloc.start()
        ours.permutation_test_score(SVC(gamma=1), X, Y, cv=8, n_permutations=n_permutations, n_jobs=1)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(2)
    assert peak(1500) < 1.3 * peak(520)


@settings(max_examples=30)
@given(st.integers(0, 999), st.integers(2, 4), st.booleans())
def test_remembered_dealings_are_the_splitters_own(seed, n_classes, shuffle):
    rng, splitter = (
        np.random.default_rng(seed),
        theirs.StratifiedKFold(3, shuffle=shuffle, random_state=1 if shuffle else None),
    )
    resplitter, y = Resplitter(splitter), np.repeat(np.arange(n_classes), rng.integers(3, 9, n_classes))
    for labels in (rng.permutation(y) for _ in range(8)):
        for own, other in zip(resplitter.splits(labels, labels, {}), splitter.split(labels, labels), strict=True):
            assert_array_equal(np.concatenate(own), np.concatenate(other))


@pytest.mark.parametrize(
    "scaler",
    [
        StandardScaler(),
        StandardScaler(with_mean=False),
        StandardScaler(with_std=False),
        MinMaxScaler((-1, 2)),
        MaxAbsScaler(),
    ],
)
@settings(max_examples=15)
@given(seed=st.integers(0, 999))
def test_the_compiled_scalers_are_scikit_learns(scaler, seed):
    rng = np.random.default_rng(seed)
    data = rng.normal(size=(20, 6)) * [1, 1e-9, 1e9, 0, 0, 1] + [0, 0, 0, 0, 0.1, 1e6]
    rows = np.concatenate([rng.permutation(20), rng.permutation(20)[:9]])
    data[rows[15:20], 3:5] = 5  # constant only where the first fold trains
    expected = [scaler.fit(data[own[:size]]).transform(data[own]) for own, size in ((rows[:20], 15), (rows[20:], 4))]
    found = scale_folds(scaler, data, [np.split(rows[:20], [15]), np.split(rows[20:], [4])])
    assert_allclose(found, np.concatenate(expected), rtol=1e-7, atol=1e-7)


def test_scikit_learns_own_tests(check_scikit_learns_tests):
    """Run from its installed wheel; sklearn_loops.py swaps ours in."""
    modules = ["sklearn.model_selection.tests.test_validation", "sklearn.feature_selection.tests.test_rfe"]
    check_scikit_learns_tests("sklearn_loops", modules)
